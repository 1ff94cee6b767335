"""The Reflection pane: a run's checkpoints, newest first."""

from console import words
from console.text import Line, cell
from console.widgets.rows import Rows
from engine import Attempt, Checkpoint, Run, RunReport

Found = tuple[Attempt, Checkpoint]


class CheckpointList(Rows[Found]):
    _run: Run

    def __init__(self) -> None:
        super().__init__(
            lambda each: (each[0].id, each[1].turn), self._checkpoint_row, id="reflection"
        )
        self.border_title = "Reflection"

    @property
    def shows_cursor(self) -> bool:
        return self.has_focus

    def show_run(self, report: RunReport) -> None:
        self._run = report.run
        found = [(a, each) for t in report.trials for a in t.attempts for each in a.checkpoint_log]
        found.sort(key=lambda each: -each[1].at)
        off = not report.run.spec.reflection.enabled
        self.show(found, "Off for this run." if off else "No checkpoints.")
        if not self.has_focus:
            self.rewind()

    def _checkpoint_row(self, found: Found, width: int) -> Line:
        attempt, checkpoint = found
        when = words.clock_time(checkpoint.at, "%H:%M ") if width >= 40 else ""
        name = min(20, width // 3 + 1)
        return [
            (when, "muted"),
            (cell(words.trial_name(attempt, self._run), name) + " ", "plain"),
            (cell(checkpoint.summary, width - name - len(when) - 1), "warn"),
        ]
