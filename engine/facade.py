"""The engine as its users see it: commands in, events out."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Self

from filelock import BaseFileLock

from engine.auth.logins import Logins
from engine.auth.protocol import DeviceCode, LoginStatus
from engine.concurrency import uninterrupted
from engine.errors import InputError
from engine.events import Alert, EventBus, Subscription
from engine.history.search import SearchHit
from engine.history.store import History
from engine.messages import Transcript
from engine.providers.catalog import Providers
from engine.providers.meter import ProviderStatus
from engine.records import Attempt, Origin, Pause, Run, RunReport, RunSummary, Trial, Verification
from engine.runs.launch import first_report, references, reload_tasks
from engine.runs.ownership import Ownership
from engine.runs.plan import Plan, Planner, Progress
from engine.runs.scheduler import LiveRun
from engine.settings import default_home, load_settings
from engine.spec import RunSpec
from engine.tasks import load_tasks, locate
from engine.text import well_formed

if TYPE_CHECKING:
    from engine.interchange.importing import Imported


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
        self._logins = Logins(self.home, self.settings.providers)
        providers = Providers(self.settings.providers, self._logins)
        self._planner = Planner(self.home, self.settings, providers)
        self._attended = False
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
        tasks = await asyncio.to_thread(load_tasks, spec.source, spec.tasks, spec.questions)
        spec = spec.model_copy(update={"source": locate(spec.source)})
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

    async def resume(
        self, run: str, progress: Progress = _quietly, *, max_cost: float | None = None
    ) -> list[Attempt]:
        """Run the trials that have no verdict, with a new cost limit if one is given."""
        trials = [trial for trial in (await self.report(run)).trials if not trial.verdicts]
        return await self._enqueue(run, trials, "resume", progress, max_cost)

    def attend(self, attended: bool) -> None:
        """Say whether someone is watching. If so a paused run waits; if not it stops, resumably."""
        self._attended = attended
        for live in self._live.values():
            live.gate.attend(attended)

    async def pause(self, run: str) -> None:
        """Hold back new attempts and model calls. It lasts only while the engine is attended."""
        (await self._live_run(run)).gate.shut(Pause(reason="operator", message="by the operator"))

    async def unpause(self, run: str, *, max_cost: float | None = None) -> None:
        """Go on, with a new cost limit if one is given. A cause that remains pauses it again."""
        gate = (await self._live_run(run)).gate
        gate.max_cost = self._checked(max_cost) or gate.max_cost
        gate.open()

    async def login(self, provider: str, show: Callable[[DeviceCode], None]) -> LoginStatus:
        """Log in by device code. Runs that were paused for this login go on."""
        status = await self._logins.login(provider, show)
        for gate in (live.gate for live in self._live.values()):
            if gate.pause and (gate.pause.reason, gate.pause.provider) == ("login", provider):
                gate.open()
        return status

    async def logout(self, provider: str) -> bool:
        """Returns whether there was a login."""
        return await self._logins.logout(provider)

    async def cancel(self, run: str, attempt_id: str | None = None) -> None:
        """Cancel one attempt, or with no id the whole run. Events tell when it has stopped."""
        live = await self._live_run(run)
        await (live.cancel(attempt_id) if attempt_id else live.cancel_all())

    async def import_path(self, path: Path) -> list["Imported"]:
        """Add the runs that another tool's file or folder holds, unless history has them."""
        from engine.interchange.importing import import_path

        return await import_path(self._history, path)

    async def export(self, run: str, format: str, path: Path) -> None:
        """Write `atif`, `harbor`, `jsonl`, `csv` or `markdown` to a path that is not yet taken."""
        from engine.interchange.exporting import export

        await export(self._history, await self.report(run), format, path)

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

    async def search(self, text: str, limit: int = 50) -> list[SearchHit]:
        """Stored transcript entries that hold every word of `text`, newest first."""
        return await self._history.search(text, limit)

    async def provider_status(self, run: str) -> ProviderStatus | None:
        """None unless the run is live here and uses a model."""
        live = self._live.get(await self._resolve(run))
        return live.provider_status() if live else None

    async def logins(self) -> list[LoginStatus]:
        return await self._logins.status()

    def _checked(self, max_cost: float | None) -> float | None:
        return (
            max_cost
            if max_cost is None
            else self.settings.spec(source="", max_cost=max_cost).max_cost
        )

    async def _live_run(self, run: str) -> LiveRun:
        live = self._live.get(await self._resolve(run))
        if live is None:
            raise InputError(f"run {run} is not live in this process")
        return live

    async def _resolve(self, run: str) -> str:
        return run if run in self._live else await self._history.resolve(well_formed(run))

    async def _enqueue(
        self,
        run: str,
        trials: Sequence[Trial],
        origin: Origin,
        progress: Progress,
        max_cost: float | None = None,
    ) -> list[Attempt]:
        run_id = await self._resolve(run)
        if not trials:
            return []
        async with self._reopening:
            live = self._live.get(run_id)
            if live is None or not live.accepting:
                live = await self._reopen(run_id, progress, self._checked(max_cost))
            added = live.enqueue(trials, origin)
        await self._history.save(*added)
        return added

    async def _reopen(self, run_id: str, progress: Progress, max_cost: float | None) -> LiveRun:
        if ending := self._drivers.get(run_id):
            await asyncio.wait([ending])
        await self._ownership.close_abandoned()
        lock = await self._ownership.take(run_id)
        try:
            report = await self._history.report(run_id)
            recorded = await self._history.tasks(run_id)
            tasks = await asyncio.to_thread(reload_tasks, recorded, report.run.spec)
            run = report.run.model_copy(update={"max_cost": max_cost or report.run.max_cost})
            report = report.model_copy(update={"run": run})
            spec = run.spec.model_copy(update={"sandbox": run.sandbox, "max_cost": run.max_cost})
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

        live.gate.attended = self._attended
        self._live[run_id] = live
        self._drivers[run_id] = asyncio.create_task(drive())
        return live
