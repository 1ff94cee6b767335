"""The dashboard: one run, live or stored."""

import time
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Footer, Static

from console.run_commands import RunCommands
from console.screens.base import HELP, LOGIN, QUIT, TICK, EngineScreen, key
from console.text import printable
from console.widgets.attempt import TABS, AttemptPane
from console.widgets.checkpoints import CheckpointList
from console.widgets.header import RunHeader
from console.widgets.provider import ProviderPane
from console.widgets.rows import CursorMoved, RowChosen
from console.widgets.trials import TrialList, trial_key
from engine import (
    Alert,
    Attempt,
    AttemptChanged,
    Engine,
    Event,
    ProviderStatus,
    Run,
    RunChanged,
    RunReport,
    TranscriptChanged,
)

_SHOW_TAB = f"Show a tab: {', '.join(TABS)}"


_REMEDIES = {
    "login": "Press l to log in, or p to try again.",
    "quota": "Add credit, then press p.",
    "cost": "Press p to raise the limit.",
    "operator": "Press p to continue.",
}


def _pause_text(run: Run) -> str | None:
    if run.pause is None:
        return None
    remedy = _REMEDIES[run.pause.reason] if run.status == "running" else "R runs what is left."
    return f"Paused. {remedy}" + f" ({run.pause.message})" * (run.pause.reason != "operator")


class RunScreen(EngineScreen):
    AUTO_FOCUS = "#trials"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("r", "retry", "retry", "Retry this trial, ahead of the queue"),
        key("R", "retry_all", "retry all…", "Retry all errors, failures or ungraded trials"),
        key("c", "cancel", "cancel", "Cancel this trial's attempt"),
        key("C", "cancel_run", "cancel run", "Cancel the whole run", show=False),
        key("p", "pause", "pause", "Pause the run, or continue it"),
        LOGIN,
        key("slash", "filter", "filter", "Filter trials by name or state"),
        key("z", "zoom", "zoom", "Give the attempt the whole screen; Enter does too", show=False),
        key(
            "tab",
            "app.focus_next",
            "next pane",
            "Next pane; in Reflection, Enter jumps to the turn",
            show=False,
        ),
        *(
            key(str(at + 1), f"tab({at})", f"{tab} tab", _SHOW_TAB, show=False)
            for at, tab in enumerate(TABS)
        ),
        key(
            "left_square_bracket",
            "step(-1)",
            "earlier attempt",
            "Step through attempts",
            show=False,
        ),
        key(
            "right_square_bracket", "step(1)", "later attempt", "Step through attempts", show=False
        ),
        key("e", "expand", "expand", "Expand or fold thinking and long output", show=False),
        key("w", "why", "why", "Show why reflection did or did not fire at each turn", show=False),
        key("escape", "back", "back", "Leave the zoom, clear the filter, or go back", show=False),
        key("h", "history", "history", "List all runs; a live one goes on"),
        HELP,
        QUIT,
    ]

    def __init__(self, engine: Engine, run_id: str) -> None:
        super().__init__(engine)
        self.run_id = run_id
        self.report: RunReport | None = None
        self.trials = TrialList()
        self._header = RunHeader(id="header")
        self._pane = AttemptPane(engine)
        self._checkpoints = CheckpointList()
        self._provider = ProviderPane(id="provider")
        self._status: ProviderStatus | None = None
        self._commands = RunCommands(self)
        self._pinned: Attempt | None = None
        self._alerts: dict[str, str] = {}
        self._banner = ""
        self._loaded_at = 0.0

    def compose(self) -> ComposeResult:
        yield self._header
        yield Static(id="alerts")
        with Horizontal(id="body"):
            yield self.trials
            yield self._pane
        with Horizontal(id="vitals"):
            yield self._checkpoints
            yield self._provider
        yield self.filter_box("part of a name, or failed, error, running…")
        yield Footer(compact=True)

    async def load(self) -> None:
        first = self.report is None
        self.report = await self.engine.report(self.run_id)
        self._status = await self.engine.provider_status(self.run_id)
        self._loaded_at = time.monotonic()
        if first and self.run_id in self.engine.live_runs:
            for notice in self.report.run.notices[:3]:
                self.tell(notice, problem=True)
        self.redraw()

    async def take(self, events: list[Event]) -> None:
        shown = self._pane.attempt
        for event in events:
            if isinstance(event, Alert):
                self._alert(event)
        running = self.report is not None and self.report.run.status == "running"
        # A tick moves the clocks on, and finds what another process has done to the run.
        if any(map(self._concerns, events)) or (
            running and time.monotonic() - self._loaded_at > TICK
        ):
            await self.load()
        elif shown and TranscriptChanged(shown.id) in events:
            await self._show_attempt()

    def _concerns(self, event: Event) -> bool:
        if isinstance(event, AttemptChanged):
            return event.attempt.run_id == self.run_id
        return isinstance(event, RunChanged) and event.run.id == self.run_id

    def _alert(self, alert: Alert) -> None:
        self._alerts.pop(alert.topic, None)
        if alert.text:
            self._alerts[alert.topic] = alert.text
        self.redraw()

    def _show_banner(self, run: Run) -> None:
        text = printable("\n".join([*self._alerts.values(), *filter(None, [_pause_text(run)])]))
        if text != self._banner:
            self._banner, banner = text, self.query_one("#alerts", Static)
            banner.update(Content(text))
            banner.display = bool(text)

    def redraw(self) -> None:
        if self.report:
            self._header.show_run(self.report, self._status.token if self._status else None)
            self._show_banner(self.report.run)
            self.query_one("#vitals").set_class(not self.report.run.spec.model, "unused")
            self._checkpoints.show_run(self.report)
            self._provider.show_status(self._status, self.report)
            self.trials.show_run(self.report, self.filter_text)
            self.call_next(self._show_attempt)

    async def _show_attempt(self) -> None:
        trial, pinned = self.trials.current, self._pinned
        if trial is None or self.report is None:
            self._pane.show_nothing()
            return
        if pinned and trial_key(pinned) != trial_key(trial):
            pinned = self._pinned = None
        attempt = trial.attempts[pinned.number - 1] if pinned else trial.latest
        await self.attempt_to(self._pane.show_attempt(self.report.run, trial, attempt))

    def on_resize(self) -> None:
        self.call_after_refresh(self.redraw)

    async def on_cursor_moved(self, _: CursorMoved) -> None:
        await self._show_attempt()

    async def on_row_chosen(self, event: RowChosen) -> None:
        if event.rows is self.trials:
            self.action_zoom()
        elif found := self._checkpoints.current:
            attempt, checkpoint = found
            self.clear_filter()
            self.trials.select(trial_key(attempt))
            self._pinned = attempt
            await self._show_attempt()
            self._pane.reveal_checkpoint(checkpoint.turn)

    def action_pause(self) -> None:
        self._commands.pause()

    def action_why(self) -> None:
        self._pane.toggle_why()

    def login_wanted(self) -> str | None:
        pause = self.report.run.pause if self.report else None
        return pause.provider if pause and pause.reason == "login" else None

    def action_retry(self) -> None:
        self._pinned = None
        self._commands.retry()

    def action_retry_all(self) -> None:
        self._commands.retry_all()

    def action_cancel(self) -> None:
        self._commands.cancel()

    def action_cancel_run(self) -> None:
        self._commands.cancel_run()

    def action_zoom(self) -> None:
        self.toggle_class("zoomed")
        self.set_focus(self._pane if self.has_class("zoomed") else self.trials)

    def action_tab(self, index: int) -> None:
        self._pane.show_tab(TABS[index])

    async def action_step(self, by: int) -> None:
        trial, shown = self.trials.current, self._pane.attempt
        if trial and shown:
            number = max(shown.number + by, 1)
            self._pinned = trial.attempts[number - 1] if number < len(trial.attempts) else None
            await self._show_attempt()

    def action_expand(self) -> None:
        self._pane.toggle_expanded()

    def action_back(self) -> None:
        if self.has_class("zoomed"):
            self.action_zoom()
        elif not self.clear_filter():
            self.action_history()

    def action_history(self) -> None:
        self.app.pop_screen()
