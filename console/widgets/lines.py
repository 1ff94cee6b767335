"""Widgets that draw only the lines in view, so their cost does not grow with their content."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import ClassVar, get_args

from rich.segment import Segment
from rich.style import Style
from textual.binding import Binding, BindingType
from textual.cache import LRUCache
from textual.content import Content
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from console.highlight import colours
from console.text import Code, Ink, Line

_FOUND = Style(reverse=True)


class Inked(ScrollView):
    """Draws Lines in the theme's colours."""

    COMPONENT_CLASSES: ClassVar[set[str]] = {f"ink--{ink}" for ink in (*get_args(Ink), "cursor")}

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._drawn: LRUCache[object, Strip] = LRUCache(128)
        self._styles: dict[tuple[Ink, bool], Style] = {}
        self._painting_width = 0
        self._title_shown = ""
        self._sought: re.Pattern[str] | None = None

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._drawn.clear()
        self._styles.clear()

    def watch_show_vertical_scrollbar(self, shown: bool) -> None:
        # Textual moves the thumb only while the bar shows, and we may have scrolled before then.
        if shown:
            self.vertical_scrollbar.position = self.scroll_y

    @property
    def line_width(self) -> int:
        return self.scrollable_content_region.width

    def set_title(self, title: str) -> None:
        # Setting a border's label repaints the whole pane, even to the same text.
        if title != self._title_shown:
            self._title_shown, self.border_title = title, Content(title)

    def set_length(self, lines: int) -> None:
        """Setting `virtual_size` lays out the screen anew. Only a scrollbar's coming needs that."""
        if self.show_vertical_scrollbar and lines > self.size.height > 0:
            self.set_reactive(Inked.virtual_size, Size(0, lines))
            self.vertical_scrollbar.window_virtual_size = lines
            self.scroll_y = self.scroll_target_y = min(self.scroll_y, self.max_scroll_y)
        else:
            self.virtual_size = Size(0, lines)

    def repaint(self, rows: Iterable[int]) -> None:
        """Rows are counted from the top of the view."""
        width = self.size.width
        if regions := [Region(0, y, width, 1) for y in rows]:
            self.refresh(*regions)

    def render_lines(self, crop: Region) -> list[Strip]:
        self._painting_width = self.line_width  # Working it out costs more than drawing a line.
        return super().render_lines(crop)

    def draw(self, line: Line, *, cursor: bool = False) -> Strip:
        width = self._painting_width
        key = (width, cursor, self._sought, *line)
        if (strip := self._drawn.get(key)) is None:
            segments = list(self._segments(line, cursor))
            fitted = Segment.adjust_line_length(segments, width, self._style("plain", cursor))
            strip = self._drawn[key] = Strip(fitted, width)
        return strip

    def _style(self, ink: Ink, cursor: bool) -> Style:
        if (style := self._styles.get((ink, cursor))) is None:
            style = self.rich_style + self.get_component_rich_style(f"ink--{ink}")
            if cursor:
                style += Style(bgcolor=self.get_component_rich_style("ink--cursor").bgcolor)
            self._styles[ink, cursor] = style
        return style

    def _segments(self, line: Line, cursor: bool) -> Iterator[Segment]:
        for whole, kind in line:
            sought = self._sought if self._sought and self._sought.search(whole) else None
            for text, ink in _inked(whole, "plain" if sought and isinstance(kind, Code) else kind):
                style = self._style(ink, cursor)
                for number, piece in enumerate(sought.split(text) if sought else [text]):
                    yield Segment(piece, style + _FOUND if number % 2 else style)


def _inked(text: str, kind: Ink | Code) -> list[tuple[str, Ink]]:
    return colours(text, kind) if isinstance(kind, Code) else [(text, kind)]


class LineView(Inked):
    """A list of lines. With `follow`, it keeps to the end while the reader is there."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j", "scroll_down", show=False),
        Binding("k", "scroll_up", show=False),
        Binding("g,home", "top", show=False),
        Binding("G,end", "tail", show=False),
    ]

    def __init__(self, *, id: str | None = None, follow: bool = False) -> None:
        super().__init__(id=id)
        self._follows = follow
        self._at_tail = True
        self._lines: Sequence[Line] = ()
        self._pointer: int | None = None

    @property
    def following(self) -> bool:
        return self._follows and self._at_tail and self._pointer is None

    @property
    def place(self) -> int:
        """The line that the reader is at: the one jumped to, the last at the tail, or the top."""
        if self._pointer is not None:
            return self._pointer
        return len(self._lines) if self.following else self.scroll_offset.y

    def show(self, lines: Sequence[Line]) -> None:
        before, self._lines = self._lines, lines
        at_tail = self._at_tail
        self.set_length(len(lines))
        self._at_tail = at_tail
        if self.following:
            self.jump(self.max_scroll_y)
        # A token changes one line. Repainting only that is what keeps streaming cheap.
        view = slice(self.scroll_offset.y, self.scroll_offset.y + self.size.height)
        pairs = enumerate(zip_longest(before[view], lines[view]))
        self.repaint(y for y, (old, new) in pairs if old != new)

    def jump(self, y: int) -> None:
        self.scroll_to(y=y, animate=False, immediate=True, force=True)

    def point_at(self, line: int) -> None:
        self.jump(max(line - self.size.height // 4, 0))
        self._pointer = line
        self.refresh()

    def point_at_next(self, lines: Sequence[int], step: int) -> bool:
        """Go to the next of these lines, or the one before, wrapping round. False if none."""
        if not lines:
            return False
        order = lines if step > 0 else lines[::-1]
        self.point_at(next((each for each in order if (each - self.place) * step > 0), order[0]))
        return True

    def mark_text(self, text: str) -> None:
        self._sought = re.compile(f"({re.escape(text)})", re.IGNORECASE) if text else None
        self.refresh()

    def marked_lines(self) -> list[int]:
        """Lines where the marked text starts, even if wrapping has carried its end to the next."""
        if self._sought is None:
            return []
        texts = ["".join(text for text, _ in line) for line in self._lines]
        rests = [line[-1][0] if line else "" for line in self._lines[1:]] + [""]
        return [
            at
            for at, (text, rest) in enumerate(zip(texts, rests, strict=False))
            if any(
                (found := self._sought.search(text + gap + rest)) and found.start() < len(text)
                for gap in ("", " ")
            )
        ]

    def start_over(self) -> None:
        """Forget the reader's place, for new content."""
        self.jump(0)
        self._at_tail, self._pointer = True, None
        self.refresh()

    def action_top(self) -> None:
        # At once, unlike Textual's: a token that came first would pull the reader back down.
        self.jump(0)

    def action_tail(self) -> None:
        self.jump(self.max_scroll_y)
        self._at_tail, self._pointer = True, None
        self.refresh()

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self._at_tail = new_value >= self.max_scroll_y
        if self._pointer is not None and not 0 <= self._pointer - new_value < self.size.height:
            self._pointer = None

    def render_line(self, y: int) -> Strip:
        index = self.scroll_offset.y + y
        line = self._lines[index] if index < len(self._lines) else []
        return self.draw(line, cursor=index == self._pointer)
