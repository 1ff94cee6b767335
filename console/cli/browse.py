"""Commands that only read."""

from console.cli.options import Globs, Json, RunName, Source


def tasks(source: Source, task: Globs = None, json: Json = False) -> None:
    """List the tasks in a folder, and say which cannot run."""
    from console.cli import output
    from engine import list_tasks

    found = list_tasks(source, task or ())
    if json:
        output.print_json(found)
    else:
        output.print_tasks(found)


def runs(json: Json = False) -> None:
    """List runs, newest first."""
    from console.cli import output, session

    found = session.query(lambda engine: engine.runs())
    if json:
        output.print_json([each.to_json() for each in found])
    else:
        output.print_runs(found)


def show(run: RunName, json: Json = False) -> None:
    """Show a run's trials and score."""
    from console.cli import output, session

    report = session.query(lambda engine: engine.report(run))
    if json:
        output.print_json(report.to_json())
    else:
        output.print_report(report)
