"""The engine as its users see it: commands in, events out."""

import asyncio
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Self

from filelock import BaseFileLock

from engine.concurrency import uninterrupted
from engine.errors import InputError
from engine.events import Alert, EventBus, Subscription
from engine.history.store import History
from engine.messages import Transcript
from engine.providers.catalog import Providers
from engine.records import Attempt, Origin, Run, RunReport, RunSummary, Trial, Verification
from engine.runs.launch import first_report, references, reload_tasks
from engine.runs.ownership import Ownership
from engine.runs.plan import Plan, Planner, Progress
from engine.runs.scheduler import LiveRun
from engine.settings import default_home, load_settings
from engine.spec import RunSpec
from engine.tasks import load_tasks
from engine.text import well_formed


def _quietly(_: str) -> None:
    pass


class Engine:
    """Use it with `async with`. Leaving interrupts the runs that are live, and cleans up.

    A `run` argument is an id, the start of one, a name, or `latest`.
    """

    _history: History
    _ownership: Ownership

    def __init__(self, home: Path | None = None) -> None:
        self.home = home or default_home()
        self.settings = load_settings(self.home)
        self._planner = Planner(self.home, self.settings, Providers(self.settings.providers))
        self._bus = EventBus()
        self._live: dict[str, LiveRun] = {}
        self._drivers: dict[str, asyncio.Task[None]] = {}
        self._reopening = asyncio.Lock()

    async def __aenter__(self) -> Self:
        self._history = await History.open(
            self.home / "history.db", lambda text: self._bus.publish(Alert("history", text))
        )
        self._ownership = Ownership(self.home / "locks", self._history)
        return self

    async def __aexit__(self, *_: object) -> None:
        await uninterrupted(self._close())

    async def _close(self) -> None:
        await self.interrupt()
        await self._history.close()

    def subscribe(self) -> AbstractContextManager[Subscription]:
        return self._bus.subscribe()

    # Commands

    async def launch(self, spec: RunSpec, progress: Progress = _quietly) -> Run:
        """Check the spec, pull images, record every trial and start. Raises InputError."""
        tasks = await asyncio.to_thread(load_tasks, spec.source, spec.tasks)
        spec = spec.model_copy(update={"source": str(Path(spec.source).expanduser().resolve())})
        refs = await asyncio.to_thread(references, tasks)
        plan = await self._planner.plan(spec, tasks, progress)
        report = first_report(plan)
        lock = await self._ownership.take(report.run.id)
        try:
            await self._history.add_run(report.run, refs, [each.latest for each in report.trials])
        except BaseException:
            lock.release()
            raise
        self._go_live(report, plan, lock, sweep=False).enqueue(report.trials, "launch")
        return report.run

    async def retry(
        self, run: str, trials: Sequence[Trial], progress: Progress = _quietly
    ) -> list[Attempt]:
        """Give each trial another attempt, ahead of the queue. An ended run comes back to life."""
        return await self._enqueue(run, trials, "retry", progress)

    async def resume(self, run: str, progress: Progress = _quietly) -> list[Attempt]:
        """Run the trials that have no verdict."""
        trials = [trial for trial in (await self.report(run)).trials if not trial.verdicts]
        return await self._enqueue(run, trials, "resume", progress)

    async def cancel(self, run: str, attempt_id: str | None = None) -> None:
        """Cancel one attempt, or with no id the whole run. Events tell when it has stopped."""
        live = self._live.get(await self._resolve(run))
        if live is None:
            raise InputError(f"run {run} is not live in this process")
        await (live.cancel(attempt_id) if attempt_id else live.cancel_all())

    async def interrupt(self) -> None:
        """Stop every live run so that it can be resumed, and wait for the cleanup."""
        for live in self._live.values():
            live.interrupt()
        drivers = list(self._drivers.values())
        if drivers and (await asyncio.wait(drivers, timeout=20))[1]:
            self._history.stop_waiting()
        await asyncio.gather(*drivers, return_exceptions=True)

    async def wait(self, run: str) -> RunReport:
        """The report, once the run has ended."""
        run_id = await self._resolve(run)
        while driver := self._drivers.get(run_id):
            await asyncio.shield(driver)
            if self._drivers.get(run_id) is driver:
                break
        return await self.report(run_id)

    # Queries

    @property
    def live_runs(self) -> list[str]:
        """The ids of the runs that this engine is working on."""
        return list(self._live)

    async def runs(self) -> list[RunSummary]:
        """Every run, newest first."""
        await self._ownership.close_abandoned()
        return await self._history.summaries()

    async def report(self, run: str) -> RunReport:
        run_id = await self._resolve(run)
        if run_id not in self._live:
            await self._ownership.close_abandoned()
            stored = await self._history.report(run_id)
        return self._live[run_id].report() if run_id in self._live else stored

    async def transcript(self, attempt_id: str, start: int = 0) -> Transcript:
        """An attempt's entries from position `start`, with whatever is streaming now."""
        for live in self._live.values():
            if recorder := live.recorder(attempt_id):
                return recorder.transcript(start)
        return Transcript(entries=await self._history.entries(attempt_id, start))

    async def verification(self, attempt_id: str) -> Verification | None:
        return await self._history.verification(attempt_id)

    async def _resolve(self, run: str) -> str:
        return run if run in self._live else await self._history.resolve(well_formed(run))

    async def _enqueue(
        self, run: str, trials: Sequence[Trial], origin: Origin, progress: Progress
    ) -> list[Attempt]:
        run_id = await self._resolve(run)
        if not trials:
            return []
        async with self._reopening:
            live = self._live.get(run_id)
            if live is None or not live.accepting:
                live = await self._reopen(run_id, progress)
            added = live.enqueue(trials, origin)
        await self._history.save(*added)
        return added

    async def _reopen(self, run_id: str, progress: Progress) -> LiveRun:
        if ending := self._drivers.get(run_id):
            await asyncio.wait([ending])
        await self._ownership.close_abandoned()
        lock = await self._ownership.take(run_id)
        try:
            report = await self._history.report(run_id)
            tasks = await asyncio.to_thread(reload_tasks, await self._history.tasks(run_id))
            spec = report.run.spec.model_copy(update={"sandbox": report.run.sandbox})
            plan = await self._planner.plan(spec, tasks, progress)
        except BaseException:
            lock.release()
            raise
        return self._go_live(report, plan, lock, sweep=True)

    def _go_live(self, report: RunReport, plan: Plan, lock: BaseFileLock, sweep: bool) -> LiveRun:
        """The caller fills the queue before it next awaits, or the run ends at once."""
        run_id = report.run.id
        live = LiveRun(report, plan, self._history, self._bus.publish, self.home / "artifacts")

        async def drive() -> None:
            try:
                await live.drive(sweep=sweep)
            finally:
                del self._live[run_id]
                lock.release()

        self._live[run_id] = live
        self._drivers[run_id] = asyncio.create_task(drive())
        return live
