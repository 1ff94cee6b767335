"""The list of a run's trials: trouble first, and failures grouped by cause."""

from collections.abc import Iterable
from typing import Literal

from rich.cells import cell_len

from console import words
from console.text import Line, cell
from console.widgets.rows import Rows
from engine import Attempt, Run, RunReport, Trial, causes

TrialKey = tuple[str, int]

_STATES = ("trouble", "running", "error", "failed", "cancelled", "queued", "passed")
_IDLE_AFTER = 90.0
_NEAR_DEADLINE = 60.0
_TOO_MANY_REPEATS = 3


def trial_key(trial: Trial | Attempt) -> TrialKey:
    return trial.task, trial.repeat


class TrialList(Rows[Trial]):
    _run: Run

    def __init__(self) -> None:
        super().__init__(trial_key, self._trial_row, id="trials")
        self._longest_name = 0
        self._selected: set[TrialKey] = set()
        self._causes: dict[TrialKey, int] = {}

    @property
    def chosen(self) -> list[Trial]:
        """What a command applies to: the selected trials in view, or else the current one."""
        selected = [trial for trial in self.items if trial_key(trial) in self._selected]
        return selected or ([self.current] if self.current else [])

    def show_run(self, report: RunReport, query: str) -> None:
        self._run, moment = report.run, words.now()
        self._causes = {
            trial_key(trial): rank
            for rank, cause in enumerate(causes(report))
            for trial in cause.trials
        }

        def order(trial: Trial) -> tuple[int, int]:
            if trial.latest.phase == "placing":
                return _STATES.index("running"), 1
            return _STATES.index(_state(trial.latest, moment)), self._causes.get(
                trial_key(trial), 0
            )

        trials = sorted(_matching(report.trials, query, moment), key=order)
        names = (words.trial_name(trial.latest, report.run) for trial in report.trials)
        self._longest_name = self._longest_name or max(map(cell_len, names))
        self.show(trials, "No trial matches the filter. Esc clears it.")
        shown = f" {len(trials)} of {len(report.trials)}" if query else ""
        selected = sum(trial_key(trial) in self._selected for trial in trials)
        self.set_title(f"Trials{shown}" + f" · {selected} selected" * bool(selected))

    def toggle_selected(self, which: Literal["one", "shown", "cause"]) -> None:
        if self.current is None:
            return
        here, keys = trial_key(self.current), {trial_key(trial) for trial in self.items}
        if which == "cause" and here in self._causes:
            keys = {each for each in keys if self._causes.get(each) == self._causes[here]}
        elif which != "shown":
            keys = {here}
        self._selected = self._selected - keys if keys <= self._selected else self._selected | keys
        if which == "one":
            self.action_move(1)

    def clear_selection(self) -> bool:
        had, self._selected = bool(self._selected), set()
        return had

    def _trial_row(self, trial: Trial, width: int) -> Line:
        attempt, moment = trial.latest, words.now()
        state, selected = _state(attempt, moment), trial_key(trial) in self._selected
        mark, ink = words.MARKS[state]
        figures = _figures(attempt, moment, bool(self._run.spec.model)) if width >= 56 else ""
        room = width - 3 - len(figures)
        name_width = min(self._longest_name + 4, max(room - 12, room // 2))
        tags = words.tags(attempt)
        name = cell(words.trial_name(attempt, self._run), name_width - len(tags)).rstrip()
        status = _trouble(attempt, moment) or words.result(attempt)
        if attempt.node:
            status = f"{status} @{attempt.node}".lstrip()
        return [
            (mark, ink),
            ("*" if selected else " ", "strong"),
            (name, "strong" if selected else "muted" if state == "queued" else "plain"),
            (tags.ljust(name_width - cell_len(name) + 1), "warn" if attempt.flags else "muted"),
            (cell(status, room - name_width), ink if state in _STATES[:3] else "muted"),
            (figures, "muted"),
        ]


def _state(attempt: Attempt, moment: float) -> str:
    return "trouble" if _trouble(attempt, moment) else words.state(attempt)


def _trouble(attempt: Attempt, moment: float) -> str | None:
    if words.state(attempt) != "running":
        return None
    idle = moment - (attempt.active_at or moment)
    if attempt.phase == "waiting":
        return f"waiting {words.rough_duration(idle)}"
    if attempt.deadline and attempt.deadline - moment < _NEAR_DEADLINE:
        return f"{words.rough_duration(attempt.deadline - moment)} left"
    if idle > _IDLE_AFTER:
        return f"idle {words.rough_duration(idle)}, {attempt.phase}"
    if attempt.repeated_calls >= _TOO_MANY_REPEATS and attempt.phase != "grading":
        return f"same call ×{attempt.repeated_calls}"
    return None


def _figures(attempt: Attempt, moment: float, costs: bool) -> str:
    elapsed = words.rough_duration(attempt.duration(moment)) if attempt.started_at else ""
    cost = words.dollars(attempt.total_usage.cost) if attempt.turns else ""
    figures = f"{words.plural(attempt.turns, 'turn'):>10}{elapsed:>6}" + f"{cost:>8}" * costs
    return figures if attempt.started_at or attempt.turns else " " * len(figures)


def _matching(trials: Iterable[Trial], query: str, moment: float) -> Iterable[Trial]:
    """Each word has to occur in the task's name, its state, its result or its node."""
    wanted = query.lower().split()
    for trial in trials:
        attempt = trial.latest
        states = (words.state(attempt), _state(attempt, moment), "flagged" * bool(attempt.flags))
        facts = (trial.task, *states, words.result(attempt), attempt.node or "") if wanted else ()
        text = " ".join(facts).lower()
        if all(word in text for word in wanted):
            yield trial
