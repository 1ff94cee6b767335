"""Widgets that draw only the lines in view, so their cost does not grow with their content."""

from collections.abc import Sequence
from typing import ClassVar, get_args

from rich.segment import Segment
from rich.style import Style
from textual.binding import Binding, BindingType
from textual.cache import LRUCache
from textual.content import Content
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from console.text import Ink, Line


class Inked(ScrollView):
    """Draws Lines in the theme's colours."""

    COMPONENT_CLASSES: ClassVar[set[str]] = {f"ink--{ink}" for ink in (*get_args(Ink), "cursor")}

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._drawn: LRUCache[object, Strip] = LRUCache(512)
        self._title_shown = ""

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._drawn.clear()

    @property
    def line_width(self) -> int:
        return self.scrollable_content_region.width

    def set_title(self, title: str) -> None:
        # Setting a border's label repaints the whole pane, even to the same text.
        if title != self._title_shown:
            self._title_shown, self.border_title = title, Content(title)

    def draw(self, line: Line, highlight: Style | None = None) -> Strip:
        key = (self.line_width, highlight, *line)
        if (strip := self._drawn.get(key)) is None:
            base = self.rich_style + highlight
            segments = [Segment(text, base + self._ink(ink) + highlight) for text, ink in line]
            strip = self._drawn[key] = Strip(segments).adjust_cell_length(self.line_width, base)
        return strip

    def _ink(self, ink: Ink) -> Style:
        return self.get_component_rich_style(f"ink--{ink}")


class LineView(Inked):
    """A list of lines. With `follow`, it keeps to the end while the reader is there."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j", "scroll_down", show=False),
        Binding("k", "scroll_up", show=False),
        Binding("g", "scroll_home", show=False),
        Binding("G", "scroll_end", show=False),
    ]

    def __init__(self, *, id: str | None = None, follow: bool = False) -> None:
        super().__init__(id=id)
        self._follows = follow
        self._at_tail = True
        self._lines: Sequence[Line] = ()

    def show(self, lines: Sequence[Line]) -> None:
        before, self._lines = self._lines, lines
        at_tail = self._at_tail
        self.virtual_size = Size(0, len(lines))
        if self._follows and at_tail:
            self.jump(self.max_scroll_y)
        self._at_tail = at_tail
        # A token changes one line. Repainting only that is what keeps streaming cheap.
        top = self.scroll_offset.y
        for index in range(top, top + self.size.height):
            if before[index : index + 1] != lines[index : index + 1]:
                self.refresh_line(index)

    def jump(self, y: int) -> None:
        self.scroll_to(y=y, animate=False, immediate=True, force=True)

    def start_over(self) -> None:
        """Forget the reader's place, for new content."""
        self.jump(0)
        self._at_tail = True

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self._at_tail = new_value >= self.max_scroll_y

    def render_line(self, y: int) -> Strip:
        index = self.scroll_offset.y + y
        return self.draw(self._lines[index] if index < len(self._lines) else [])
