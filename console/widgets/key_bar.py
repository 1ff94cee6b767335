"""The footer, which names more keys when there is room."""

from collections.abc import Collection

from textual.app import ComposeResult
from textual.widgets import Footer


class KeyBar(Footer):
    def __init__(self, when_wide: Collection[str]) -> None:
        super().__init__(compact=True, show_command_palette=False)
        self._when_wide = when_wide

    def compose(self) -> ComposeResult:
        for each in super().compose():
            if getattr(each, "key", None) in self._when_wide:
                each.add_class("when-wide")
            yield each
