"""The Textual application. It only views and commands: runs belong to the engine."""

import traceback
from collections.abc import Iterable
from functools import partial
from typing import Any, ClassVar

from rich.text import Text
from textual.app import App, SystemCommand
from textual.binding import Binding, BindingType
from textual.screen import Screen

from console import words
from console.screens.base import EngineScreen
from console.screens.dialogs import Ask
from console.screens.history import HistoryScreen
from console.screens.run import RunScreen
from console.text import printable
from engine import Engine


class RolldeckApp(App[None]):
    TITLE = "rolldeck"
    CSS_PATH = "app.tcss"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+c", "quit", show=False, priority=True)]

    def __init__(self, engine: Engine, run_id: str | None = None) -> None:
        super().__init__()
        self.animation_level = "none"
        self._engine = engine
        self._run_id = run_id

    async def on_mount(self) -> None:
        await self.push_screen(HistoryScreen(self._engine))
        if self._run_id:
            await self.push_screen(RunScreen(self._engine, self._run_id))

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        if isinstance(screen, EngineScreen):
            for binding in screen.commands():
                title = f"{binding.description.capitalize()}  ({self.get_key_display(binding)})"
                yield SystemCommand(
                    title, binding.tooltip, partial(screen.run_action, binding.action)
                )
        yield SystemCommand("Theme", "Change the colours", self.action_change_theme)

    async def action_quit(self) -> None:
        if isinstance(self.screen, Ask):
            return
        reports = [await self._engine.report(run_id) for run_id in self._engine.live_runs]
        pending = sum(report.tally.pending for report in reports)
        if not pending:
            self.exit()
            return
        detail = (
            f"{words.plural(pending, 'trial')} not finished. Running attempts are stopped and "
            "kept. `rolldeck resume` runs what is left."
        )
        question = Ask("Stop the run and quit?", detail, {"y": "stop and quit"})
        self.push_screen(question, lambda answer: self.exit() if answer else None)

    def _fatal_error(self) -> None:
        # Textual's own crash report prints local variables, and those can hold keys.
        error = getattr(self._exception, "error", self._exception)
        self.panic(Text(printable("".join(traceback.format_exception(error)))))
