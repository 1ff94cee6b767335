"""Commands that weigh results: stats, compare and audit."""

from typing import Annotated

from typer import Argument

from console.cli.options import Json, RunName


def stats(
    runs: Annotated[list[str], Argument(metavar="RUN...", help="Ids or names, or `latest`.")],
    json: Json = False,
) -> None:
    """Show scores, their interval, pass@k, flaky tasks and causes.

    With several runs, also shows a grid of tasks by run.

    \b
    Examples:
      rolldeck stats latest
      rolldeck stats baseline nightly
    """
    from console.cli import analysis_output, output, session
    from engine import Engine, RunReport, grid, statistics

    async def read(engine: Engine) -> list[RunReport]:
        return [await engine.report(each) for each in runs]

    reports = session.query(read)
    found = [statistics(each) for each in reports]
    table = grid(reports) if len(reports) > 1 else None
    if json:
        documents = [each.to_json() for each in found]
        output.print_json({"runs": documents, "grid": table and table.to_json()})
    else:
        analysis_output.print_statistics(found, table)


def compare(
    a: Annotated[str, Argument(metavar="RUN", help="A: the baseline. An id, a name or `latest`.")],
    b: Annotated[str, Argument(metavar="RUN", help="B: the run to hold against it.")],
    json: Json = False,
) -> None:
    """Say whether two runs differ by more than noise, and where.

    \b
    Example:
      rolldeck compare baseline nightly
    """
    from console.cli import analysis_output, output, session
    from engine import Comparison, Engine, compare as compared

    async def read(engine: Engine) -> Comparison:
        first, second = await engine.report(a), await engine.report(b)
        tasks = [await engine.tasks(each.run.id) for each in (first, second)]
        return compared(first, second, *tasks)

    found = session.query(read)
    if found.a.id == found.b.id:
        output.warn(f"both mean run {found.a.id}. A name means the newest run that has it.")
    if json:
        output.print_json(found.to_json())
    else:
        analysis_output.print_comparison(found)


def audit(run: RunName, json: Json = False) -> None:
    """Flag attempts that went for the grader, solution or reward.

    A forged reward fails its attempt. No other flag changes a verdict.

    \b
    Example:
      rolldeck audit latest
    """
    from console.cli import analysis_output, output, session
    from engine import Engine, audit as flags_in

    async def read(engine: Engine) -> analysis_output.Audit:
        report = await engine.report(run)
        found = analysis_output.Audit(report.run)
        for attempt in (each for trial in report.trials for each in trial.attempts):
            if entries := (await engine.transcript(attempt.id)).entries:
                found.audited += 1
                if flags := flags_in(entries):
                    found.flagged.append((attempt, flags))
        return found

    found = session.query(read)
    if json:
        output.print_json(found.to_json())
    else:
        analysis_output.print_audit(found)
