"""A live run: a queue of attempts, and a bounded number of them at work."""

import asyncio
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from engine.concurrency import uninterrupted
from engine.errors import InputError, SandboxError
from engine.events import (
    Alert,
    AttemptChanged,
    AttemptFinished,
    AttemptStarted,
    Event,
    RunChanged,
)
from engine.history.store import History
from engine.providers.meter import ProviderStatus
from engine.records import Attempt, Origin, RunReport, RunStatus, Trial
from engine.runs.attempt import RUN_LABEL, AttemptRunner, StopReason
from engine.runs.gate import Gate
from engine.runs.plan import Plan
from engine.runs.recorder import Recorder
from engine.sandboxes.registry import SandboxRegistry


def new_attempt_id() -> str:
    return secrets.token_hex(6)


class LiveRun:
    def __init__(
        self,
        report: RunReport,
        plan: Plan,
        history: History,
        publish: Callable[[Event], None],
        artifacts: Path,
    ) -> None:
        self.run = report.run.model_copy(
            update={"status": "running", "finished_at": None, "pause": None}
        )
        self.accepting = True
        """False once the run has begun to end. A retry then has to reopen it."""
        self._plan = plan
        self._history = history
        self._tell_views = publish
        self._artifacts = artifacts
        self._sandboxes = SandboxRegistry(plan.backend)
        self._trials = {(trial.task, trial.repeat): trial for trial in report.trials}
        self._queue: deque[Attempt] = deque()
        self._runners: dict[str, AttemptRunner] = {}
        self._changed = asyncio.Event()
        self._status: RunStatus = "finished"
        self._failure: BaseException | None = None
        spent = sum(
            each.total_usage.cost or 0 for trial in report.trials for each in trial.attempts
        )
        self.gate = Gate(spent, self.run.max_cost, self._on_gate_change)

    def report(self) -> RunReport:
        return RunReport(run=self.run, trials=tuple(self._trials.values()))

    def provider_status(self) -> ProviderStatus | None:
        provider = self._plan.providers.get("agent")
        return provider.status() if provider else None

    def recorder(self, attempt_id: str) -> Recorder | None:
        runner = self._runners.get(attempt_id)
        return runner.recorder if runner else None

    def enqueue(self, trials: Iterable[Trial], origin: Origin) -> list[Attempt]:
        """Put trials at the front of the queue, and return the attempts that were added."""
        latest = [self._trials[trial.task, trial.repeat].latest for trial in trials]
        busy = self._runners.keys() | {each.id for each in self._queue}
        for attempt in latest:
            if attempt.outcome == "pending" and attempt.id in busy:
                state = "running; cancel it first" if attempt.running else "queued"
                raise InputError(f"{attempt.task} is still {state}")
        added = [a if a.outcome == "pending" else _follow(a, origin) for a in latest]
        self._queue.extendleft(reversed(added))
        for attempt in added:
            self._publish(AttemptChanged(attempt))
        self._changed.set()
        return added

    async def cancel(self, attempt_id: str) -> None:
        if runner := self._runners.get(attempt_id):
            runner.stop("cancelled")
        else:
            await self._cancel_queued([each for each in self._queue if each.id == attempt_id])

    async def cancel_all(self) -> None:
        self._end("cancelled")
        await self._cancel_queued(list(self._queue))

    def interrupt(self) -> None:
        """Stop what is running. What is queued stays pending, for a resume."""
        self._end("interrupted")

    async def drive(self, *, sweep: bool) -> None:
        """Work through the queue. `sweep` first removes sandboxes that a dead engine left."""
        try:
            await self._history.save(*self._queue, run=self.run)
            self._publish(RunChanged(self.run))
            if sweep:
                await self._delete_sandboxes(orphans=True)
            await self._work_through_queue()
        finally:
            self.accepting = False
            await self._delete_sandboxes()
            await uninterrupted(self._close_plan())
            await self._record_end()
        if self._failure:
            raise self._failure

    async def _work_through_queue(self) -> None:
        async with asyncio.TaskGroup() as attempts:
            while True:
                self._changed.clear()
                while self._queue and self._has_room():
                    attempts.create_task(self._see_through(self._start(self._queue.popleft())))
                if not self._runners and not self._will_go_on():
                    break
                await self._changed.wait()
            if self.accepting and self.gate.pause and self._has_work_left():
                self._status = "paused"
            self.accepting = False

    def _has_room(self) -> bool:
        free = len(self._runners) < self._plan.spec.concurrency
        return self.accepting and free and self.gate.is_open()

    def _will_go_on(self) -> bool:
        """With nothing running: whether someone may yet open the gate for what is queued."""
        return bool(self._queue) and self.accepting and self.gate.attended

    def _has_work_left(self) -> bool:
        return any(trial.outcome in ("pending", "error") for trial in self._trials.values())

    def _on_gate_change(self) -> None:
        if self.accepting:
            changes = {"pause": self.gate.pause, "max_cost": self.gate.max_cost}
            self.run = self.run.model_copy(update=changes)
            self._publish(RunChanged(self.run))
            self._changed.set()

    def _start(self, attempt: Attempt) -> AttemptRunner:
        recorder = Recorder(attempt, self._history, self._publish)
        artifacts = self._artifacts / attempt.id
        runner = AttemptRunner(self._plan, recorder, self._sandboxes, self.gate, artifacts)
        self._runners[attempt.id] = runner
        recorder.update(phase="starting", started_at=time.time())
        self._publish(AttemptStarted(recorder.attempt))
        return runner

    async def _see_through(self, runner: AttemptRunner) -> None:
        try:
            attempt = await runner.run()
            self._publish(AttemptFinished(attempt))
            trial = self._trials[attempt.task, attempt.repeat]
            if self.accepting and trial.latest.id == attempt.id and self._earns_retry(trial):
                await self._history.save(*self.enqueue([trial], "auto-retry"))
        except Exception as error:
            # History is broken. Going on would spend money on results that cannot be kept.
            self._failure = self._failure or error
            self._publish(Alert("history", f"The run was stopped: {error}"))
            self.interrupt()
        finally:
            del self._runners[runner.recorder.attempt.id]
            self._changed.set()

    def _earns_retry(self, trial: Trial) -> bool:
        error = trial.latest.error
        origins = [attempt.origin for attempt in reversed(trial.attempts)]
        used = next(count for count, origin in enumerate(origins) if origin != "auto-retry")
        return error is not None and error.transient and used < self._plan.spec.retries

    def _end(self, reason: StopReason) -> None:
        if self.accepting:
            self.accepting = False
            self._status = reason
        for runner in self._runners.values():
            runner.stop(reason)
        self._changed.set()

    async def _cancel_queued(self, attempts: Sequence[Attempt]) -> None:
        ids = {attempt.id for attempt in attempts}
        self._queue = deque(each for each in self._queue if each.id not in ids)
        ending = {"phase": "ended", "outcome": "cancelled", "stop_reason": "cancelled"}
        cancelled = [each.model_copy(update=ending) for each in attempts]
        for attempt in cancelled:
            self._publish(AttemptChanged(attempt))
        self._changed.set()
        await self._history.save(*cancelled)

    async def _delete_sandboxes(self, *, orphans: bool = False) -> None:
        try:
            if orphans:
                for sandbox_id in await self._plan.backend.find({RUN_LABEL: self.run.id}):
                    self._sandboxes.register(sandbox_id)
            await self._sandboxes.delete_all()
        except SandboxError as error:
            self._publish(Alert("cleanup", f"Could not delete every sandbox: {error}"))

    async def _close_plan(self) -> None:
        try:
            await self._plan.close()
        except Exception as error:  # The run's end must still be recorded.
            self._publish(Alert("cleanup", f"Could not clean up after the run: {error}"))

    async def _record_end(self) -> None:
        pause = self.gate.pause if self._status == "paused" else None
        ending = {"status": self._status, "finished_at": time.time(), "pause": pause}
        self.run = self.run.model_copy(update=ending)
        try:
            await self._history.save(run=self.run)
        finally:
            self._publish(RunChanged(self.run))

    def _publish(self, event: Event) -> None:
        if isinstance(event, AttemptChanged):
            key = event.attempt.task, event.attempt.repeat
            self._trials[key] = self._trials[key].with_attempt(event.attempt)
        self._tell_views(event)


def _follow(parent: Attempt, origin: Origin) -> Attempt:
    return Attempt(
        id=new_attempt_id(),
        run_id=parent.run_id,
        task=parent.task,
        repeat=parent.repeat,
        number=parent.number + 1,
        origin=origin,
        parent_id=parent.id,
        parent_turn=0,
    )
