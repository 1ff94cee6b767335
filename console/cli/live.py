"""Commands for a run that another process is working on."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit

from console.cli.options import Globs, Headless, Json, RunName

if TYPE_CHECKING:
    from engine import Engine, RunReport


def attach(
    run: Annotated[
        str | None, Argument(metavar="[RUN]", help="Default: the newest live run.")
    ] = None,
    headless: Headless = False,
    json: Json = False,
) -> None:
    """Open the console on a live run, from any terminal."""
    from console.cli import session
    from engine import InputError

    async def find(engine: "Engine") -> str:
        if run:
            return (await _live(engine, run)).run.id
        for each in await engine.runs():
            if each.run.status == "running":
                return each.run.id
        raise InputError("no run is live; `rolldeck` opens past ones")

    raise Exit(session.work(find, headless, json, watch=True))


def cancel(run: RunName, task: Globs = None, json: Json = False) -> None:
    """Cancel a live run, or some of its tasks, and wait until they have stopped."""
    import asyncio

    from console.cli import output, session

    async def stop(engine: "Engine") -> "RunReport":
        report = await _live(engine, run)
        run_id = report.run.id
        if not task:
            await engine.cancel(run_id)
            return await engine.wait(run_id)
        attempts = [trial.latest for trial in report.matching(task) if trial.outcome == "pending"]
        # The queued ones first, or they would start as the running ones make room.
        for attempt in sorted(attempts, key=lambda each: each.running):
            await engine.cancel(run_id, attempt.id)
        for attempt in attempts:
            while (await engine.attempt(attempt.id)).phase != "ended":
                if (await engine.report(run_id)).run.status != "running":
                    break
                await asyncio.sleep(0.05)
        return await engine.report(run_id)

    output.print_result(session.query(stop), json)


async def _live(engine: "Engine", run: str) -> "RunReport":
    from engine import InputError

    report = await engine.report(run)
    if report.run.status != "running":
        raise InputError(f"run {report.run.id} is not live: it is {report.run.status}")
    return report
