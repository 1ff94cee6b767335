"""Logging in without leaving the console."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Static

from console.text import one_line, printable
from engine import DeviceCode, Engine, RolldeckError


class Login(ModalScreen[bool]):
    """Returns whether the operator logged in. Closing it abandons the login."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss(False)", show=False)]

    def __init__(self, engine: Engine, provider: str) -> None:
        super().__init__()
        self._engine = engine
        self._provider = provider
        self._detail = Static("Asking for a code…", classes="detail")

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog"):
            yield Static(Content.styled(f"Log in to {one_line(self._provider)}", "bold"))
            yield self._detail
            yield Static(Content.assemble(("Esc", "bold $text-accent"), " go back"))

    def on_mount(self) -> None:
        self.run_worker(self._log_in())

    async def _log_in(self) -> None:
        try:
            await self._engine.login(self._provider, self._show)
        except RolldeckError as error:
            self._detail.update(Content.styled(printable(str(error)), "$text-error"))
        else:
            self.dismiss(True)

    def _show(self, code: DeviceCode) -> None:
        self._detail.update(
            Content.assemble(
                "Open this address in a browser, on any device:\n",
                (one_line(code.url), "underline"),
                "\n\nand confirm the code ",
                (one_line(code.user_code), "bold $text-accent"),
                ". Waiting…",
            )
        )
