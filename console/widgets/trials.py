"""The list of a run's trials."""

from collections.abc import Iterable

from rich.cells import cell_len

from console import words
from console.text import Ink, Line, cell
from console.widgets.rows import Rows
from engine import Attempt, Run, RunReport, Trial

_ORDER = {
    name: rank
    for rank, name in enumerate(("running", "error", "failed", "cancelled", "queued", "passed"))
}
_IDLE_AFTER = 60.0
_NEAR_DEADLINE = 60.0


def trial_key(trial: Trial | Attempt) -> tuple[str, int]:
    return trial.task, trial.repeat


class TrialList(Rows[Trial]):
    _run: Run

    def __init__(self) -> None:
        super().__init__(trial_key, self._trial_row, id="trials")
        self._longest_name = 0

    def show_run(self, report: RunReport, query: str) -> None:
        self._run = report.run
        trials = sorted(
            _matching(report.trials, query), key=lambda t: _ORDER[words.state(t.latest)]
        )
        names = (words.trial_name(trial.latest, report.run) for trial in report.trials)
        self._longest_name = self._longest_name or max(map(cell_len, names))
        self.show(trials, "No trial matches the filter. Esc clears it.")
        shown = f" {len(trials)} of {len(report.trials)}" if query else ""
        self.set_title(f"Trials{shown}")

    def _trial_row(self, trial: Trial, width: int) -> Line:
        attempt, moment = trial.latest, words.now()
        mark, ink = words.MARKS[words.state(attempt)]
        status, status_ink = _status(attempt, moment)
        figures = _figures(attempt, moment, bool(self._run.spec.model)) if width >= 56 else ""
        room = width - 3 - len(figures)
        name_width = min(self._longest_name + 3, max(room - 12, room // 2))
        retried = f" ↻{attempt.number}" if attempt.number > 1 else ""
        name = cell(words.trial_name(attempt, self._run), name_width - len(retried)).rstrip()
        return [
            (f"{mark} ", ink),
            (name, "muted" if attempt.phase == "queued" else "plain"),
            (retried.ljust(name_width - cell_len(name) + 1), "muted"),
            (cell(status, room - name_width), status_ink),
            (figures, "muted"),
        ]


def _status(attempt: Attempt, moment: float) -> tuple[str, Ink]:
    text = words.result(attempt)
    if words.state(attempt) != "running":
        return text, "warn" if attempt.error else "muted"
    idle = moment - (attempt.active_at or moment)
    if attempt.deadline and attempt.deadline - moment < _NEAR_DEADLINE:
        return f"{text} {words.rough_duration(attempt.deadline - moment)} left", "warn"
    if idle > _IDLE_AFTER:
        return f"{text} idle {words.rough_duration(idle)}", "warn"
    return text, "warn" if attempt.phase == "waiting" else "accent"


def _figures(attempt: Attempt, moment: float, costs: bool) -> str:
    elapsed = words.rough_duration(attempt.duration(moment))
    cost = words.dollars(attempt.total_usage.cost) if attempt.turns else ""
    figures = f"{words.plural(attempt.turns, 'turn'):>10}{elapsed:>6}" + f"{cost:>8}" * costs
    return figures if attempt.started_at else " " * len(figures)


def _matching(trials: Iterable[Trial], query: str) -> Iterable[Trial]:
    """Each word has to occur in the task's name, its state or its result."""
    wanted = query.lower().split()
    for trial in trials:
        attempt = trial.latest
        text = f"{trial.task} {words.state(attempt)} {words.result(attempt)}" if wanted else ""
        if all(word in text.lower() for word in wanted):
            yield trial
