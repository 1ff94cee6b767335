"""Which engine owns a run. The lock is the operating system's, so it dies with its process."""

import asyncio
import time
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from engine.errors import HistoryError, InputError
from engine.history.store import History
from engine.records import Attempt, AttemptError


class Ownership:
    def __init__(self, folder: Path, history: History) -> None:
        self._folder = folder
        self._history = history

    def _try(self, run_id: str) -> BaseFileLock | None:
        lock = FileLock(self._folder / f"{run_id}.lock", thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return None
        except OSError as error:
            raise HistoryError(f"cannot lock {lock.lock_file}: {error.strerror}") from error
        return lock

    async def take(self, run_id: str) -> BaseFileLock:
        # Someone listing runs holds a lock for a moment, to learn whether it is free.
        for _ in range(10):
            if lock := self._try(run_id):
                return lock
            await asyncio.sleep(0.05)
        raise InputError(f"run {run_id} is live in another rolldeck process")

    async def close_abandoned(self) -> None:
        """Mark as interrupted each run whose engine died."""
        for run_id in await self._history.running():
            if lock := self._try(run_id):
                try:
                    await self._close(run_id)
                finally:
                    lock.release()

    async def _close(self, run_id: str) -> None:
        report = await self._history.report(run_id)
        if report.run.status != "running":
            return
        attempts = [each for trial in report.trials for each in trial.attempts]
        last = max(each.active_at or report.run.created_at for each in attempts)
        run = report.run.model_copy(update={"status": "interrupted", "finished_at": last})
        await self._history.save(*(_cut_short(a) for a in attempts if a.running), run=run)


def _cut_short(attempt: Attempt) -> Attempt:
    ending = {"phase": "ended", "deadline": None, "finished_at": attempt.active_at or time.time()}
    if attempt.outcome != "pending":
        return attempt.model_copy(update=ending)
    error = AttemptError(kind="interrupted", message="rolldeck ended while this attempt ran")
    lost = {"outcome": "error", "error": error, "stop_reason": "interrupted"}
    return attempt.model_copy(update=ending | lost)
