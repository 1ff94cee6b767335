"""Making outside text safe to store, and keeping it within bounds."""

import difflib
from collections.abc import Iterable
from typing import Annotated

from pydantic import BeforeValidator


def well_formed(text: str) -> str:
    """Join surrogate pairs and replace lone ones, which neither JSON nor SQLite will encode."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


Text = Annotated[str, BeforeValidator(lambda v: well_formed(v) if isinstance(v, str) else v)]


def shorten(text: str, limit: int) -> str:
    """One line of at most `limit` characters."""
    line = " ".join(text.split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def cut_middle(text: str, limit: int) -> str:
    """At most `limit` characters: the start and the end, with the cut marked."""
    if len(text) <= limit:
        return text
    mark = "\n[… cut …]\n"
    head = (limit - len(mark)) // 2
    return text[:head] + mark + text[len(text) - (limit - len(mark) - head) :]


def last_line(output: str) -> str:
    """Where programs usually say why they failed."""
    lines = output.strip().splitlines()
    return shorten(lines[-1], 300) if lines else "no output"


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence to follow "unknown X": the near match, or else the choices."""
    choices = sorted(known)
    if near := difflib.get_close_matches(word, choices, n=1):
        return f"Did you mean '{near[0]}'?"
    return f"Choose from: {', '.join(choices)}."


class CappedOutput:
    """Keeps the start and the end of a byte stream, in bounded memory."""

    def __init__(self, limit: int) -> None:
        self._head_limit = limit // 2
        self._tail_limit = limit - self._head_limit
        self._head = bytearray()
        self._tail = bytearray()
        self.total = 0

    def write(self, data: bytes) -> None:
        self.total += len(data)
        room = self._head_limit - len(self._head)
        self._head += data[:room]
        self._tail += data[room:][-self._tail_limit :]
        del self._tail[: -self._tail_limit]

    @property
    def dropped(self) -> int:
        return self.total - len(self._head) - len(self._tail)

    def data(self) -> bytes:
        cut = f"\n[… {self.dropped:,} bytes cut …]\n" if self.dropped else ""
        return bytes(self._head + cut.encode() + self._tail)

    def text(self) -> str:
        return self.data().decode(errors="replace")
