"""Full-text search over transcripts. The index holds terms; snippets come from the entries."""

import asyncio
import json
import re
import sqlite3
import threading
from collections.abc import Iterable
from concurrent.futures import Executor
from contextlib import closing
from pathlib import Path
from typing import Any

from engine.history.database import describe
from engine.history.packing import unpack
from engine.history.terms import Query, searchable, terms
from engine.history.writer import Statement
from engine.messages import Entry, Frozen

# One statement for many entries, since FTS5 writes out a segment after each.
# An entry may be offered twice, when a caller was cancelled and its write went on.
_INDEX = """
    INSERT INTO search (rowid, terms)
    SELECT entries.id, value FROM json_each(?3)
    CROSS JOIN entries ON attempt_id = ?1 AND position = ?2 + key
    WHERE value != '' AND NOT EXISTS (SELECT 1 FROM search WHERE rowid = entries.id)
"""
_FIND = """
    SELECT packed, run_id, runs.name AS run_name, task, repeat, attempt_id, position
    FROM (SELECT rowid AS hit FROM search WHERE search MATCH ? ORDER BY rowid DESC LIMIT ?)
    JOIN entries ON entries.id = hit
    JOIN attempts ON attempts.id = attempt_id
    JOIN runs ON runs.id = run_id
    ORDER BY hit DESC
"""
_BEFORE, _MATCH, _AFTER = 60, 200, 120
_LARGEST_LIMIT = 2**31


class SearchHit(Frozen):
    """An entry that matches. Its snippet is one line: `before`, `match`, `after`."""

    run_id: str
    run_name: str
    task: str
    repeat: int
    attempt_id: str
    turn: int
    position: int
    """Of the entry, in its attempt's transcript."""
    role: str
    before: str
    match: str
    after: str

    @property
    def snippet(self) -> str:
        return self.before + self.match + self.after

    def to_json(self) -> dict[str, Any]:
        """One item of `rolldeck search --json`."""
        return self.model_dump(exclude={"before", "match", "after"}) | {"snippet": self.snippet}


def index_rows(attempt_id: str, first_position: int, entries: Iterable[Entry]) -> Statement:
    texts = [" ".join(terms(searchable(each))) for each in entries]
    return _INDEX, [(attempt_id, first_position, json.dumps(texts))] if any(texts) else []


async def find(path: Path, text: str, limit: int, threads: Executor) -> list[SearchHit]:
    """It has its own connection, so that a slow search holds up no view, and can be abandoned."""
    abandoned, loop = threading.Event(), asyncio.get_running_loop()
    try:
        return await loop.run_in_executor(threads, _find, path, Query.parse(text), limit, abandoned)
    finally:
        abandoned.set()


def _find(path: Path, query: Query, limit: int, abandoned: threading.Event) -> list[SearchHit]:
    if not query.phrases or limit < 1:
        return []
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as db:
            db.row_factory = sqlite3.Row
            db.set_progress_handler(abandoned.is_set, 1000)
            rows = db.execute(_FIND, (query.expression, min(limit, _LARGEST_LIMIT))).fetchall()
    except sqlite3.Error as error:
        raise describe(path, error) from error
    return [_hit(dict(row), query, path) for row in rows if not abandoned.is_set()]


def _hit(row: dict[str, Any], query: Query, path: Path) -> SearchHit:
    entry = unpack(Entry, row.pop("packed"), path)
    text = searchable(entry)
    start, end = locate(query, text)
    end = min(end, start + _MATCH)
    before = "…" * (start > _BEFORE) + text[max(start - _BEFORE, 0) : start]
    after = text[end : end + _AFTER] + "…" * (end + _AFTER < len(text))
    return SearchHit(
        **row,
        turn=entry.turn,
        role=entry.item.role,
        before=_one_line(before).lstrip(),
        match=_one_line(text[start:end]),
        after=_one_line(after).rstrip(),
    )


def locate(query: Query, text: str) -> tuple[int, int]:
    """As `Query.locate`. Most hits are ASCII with the query in a row, and need no splitting."""
    in_a_row = "[^a-z0-9]+".join(term for phrase in query.phrases for term in phrase)
    found = text.isascii() and re.search(f"(?<![a-z0-9]){in_a_row}[a-z0-9]*", text.lower())
    return found.span() if found else query.locate(text)


def _one_line(text: str) -> str:
    return re.sub(r"\s+", " ", text)
