"""The dashboard's commands to the engine, and the questions asked before the costly ones."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any

from console import words
from console.screens.dialogs import Ask
from engine import Trial

if TYPE_CHECKING:
    from console.screens.run import RunScreen


class RunCommands:
    def __init__(self, screen: "RunScreen") -> None:
        self._screen = screen
        self._engine = screen.engine

    def retry(self) -> None:
        if trial := self._screen.trials.current:
            self._send(self._retry([trial]))

    def retry_all(self) -> None:
        trials = self._screen.report.trials if self._screen.report else ()
        live = self._screen.run_id in self._engine.live_runs
        ungraded = [t for t in trials if not t.verdicts and not (live and t.outcome == "pending")]
        groups = {
            "e": ("errors", [trial for trial in trials if trial.outcome == "error"]),
            "f": ("failed", [trial for trial in trials if trial.outcome == "failed"]),
            "u": ("ungraded", ungraded),
        }
        answers = {key: f"{name} ({len(found)})" for key, (name, found) in groups.items() if found}
        if not answers:
            self._screen.tell("There is no error or failure to retry.")
            return
        detail = "Earlier attempts are kept, and the score keeps each trial's first verdict."
        self._ask(Ask("Retry which trials?", detail, answers), lambda k: self._retry(groups[k][1]))

    def cancel(self) -> None:
        trial = self._screen.trials.current
        if trial is None or not self._is_live():
            return
        attempt = trial.latest
        if attempt.outcome != "pending":
            self._screen.tell(f"{trial.task} has already ended.")
            return
        done = f"Its {words.plural(attempt.turns, 'turn')} stay in history, but it is not graded."
        question = Ask(
            f"Cancel {trial.task}?",
            done if attempt.running else "It has not started. It will count as not passed.",
            {"y": "cancel it"},
        )
        self._ask(question, lambda _: self._engine.cancel(attempt.run_id, attempt.id))

    def cancel_run(self) -> None:
        if self._screen.report and self._is_live():
            pending = words.plural(self._screen.report.tally.pending, "trial")
            detail = f"{pending} will not be graded. Verdicts so far are kept."
            question = Ask("Cancel the whole run?", detail, {"y": "cancel it"})
            self._ask(question, lambda _: self._engine.cancel(self._screen.run_id))

    def pause(self) -> None:
        if not (self._screen.report and self._is_live()):
            return
        run = self._screen.report.run
        if run.pause is None:
            self._send(self._engine.pause(run.id))
        elif run.pause.reason == "cost" and run.max_cost:
            base = max(run.max_cost, self._screen.report.usage.cost or 0)
            limits = {"1": base * 1.25, "2": base * 2, "3": base * 5}
            answers = {key: f"to {words.dollars(limit)}" for key, limit in limits.items()}
            question = Ask("Raise the cost limit?", f"{run.pause.message}.", answers)
            self._ask(question, lambda key: self._engine.unpause(run.id, max_cost=limits[key]))
        else:
            self._send(self._engine.unpause(run.id))

    def _is_live(self) -> bool:
        if self._screen.run_id in self._engine.live_runs:
            return True
        elsewhere = self._screen.report and self._screen.report.run.status == "running"
        self._screen.tell("Another rolldeck runs this." if elsewhere else "This run has ended.")
        return False

    async def _retry(self, trials: Sequence[Trial]) -> None:
        added = await self._engine.retry(self._screen.run_id, trials, self._screen.tell)
        what = added[0].task if len(added) == 1 else words.plural(len(added), "trial")
        self._screen.tell(f"Retrying {what}.")

    def _ask(self, question: Ask, command: Callable[[str], Awaitable[Any]]) -> None:
        def answered(answer: str | None) -> None:
            if answer:
                self._send(command(answer))

        self._screen.app.push_screen(question, answered)

    def _send(self, command: Awaitable[Any]) -> None:
        # The app's worker, so that leaving the screen does not drop the command.
        self._screen.app.run_worker(self._screen.attempt_to(command), group="commands")
