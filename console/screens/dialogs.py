"""A question to answer with one key, and the help page."""

from collections.abc import Sequence
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Static

from console import words
from console.text import printable


class Ask(ModalScreen[str | None]):
    """Returns the key of the chosen answer, or None for Esc or `n`."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,n", "dismiss", show=False)]

    def __init__(self, question: str, detail: str, answers: dict[str, str]) -> None:
        super().__init__()
        self._question = question
        self._detail = detail
        self._answers = answers

    def compose(self) -> ComposeResult:
        answers = {**self._answers, "Esc": "go back"}
        keys = (
            Content.assemble((key, "bold $text-accent"), f" {text}")
            for key, text in answers.items()
        )
        with Vertical(classes="dialog"):
            yield Static(Content.styled(printable(self._question), "bold"))
            yield Static(Content(printable(self._detail)), classes="detail")
            yield Static(Content("   ").join(keys))

    def on_key(self, event: events.Key) -> None:
        if event.key in self._answers:
            event.stop()
            self.dismiss(event.key)


class Help(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q,question_mark", "dismiss", show=False)
    ]

    def __init__(self, keys: Sequence[tuple[str, str]]) -> None:
        super().__init__()
        self._keys = [
            ("↑ ↓ j k", "Move or scroll; also PgUp, PgDn, g and G"),
            *keys,
            ("^p", "Find any of these by name, or change the theme"),
        ]

    def compose(self) -> ComposeResult:
        rows = [
            Content.assemble((f"{key:>8}  ", "bold $text-accent"), text) for key, text in self._keys
        ]
        legend = "  ".join(f"{mark} {name}" for name, (mark, _) in words.MARKS.items())
        with VerticalScroll(classes="dialog help") as page:
            page.border_title, page.border_subtitle = "Keys", "Esc closes"
            yield Static(Content("\n").join(rows))
            yield Static(Content(legend), classes="legend")
