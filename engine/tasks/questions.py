"""Question sets: each row is a task."""

import hashlib
import json
import math
import re
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from engine.assets import prompt
from engine.errors import InputError
from engine.question_options import QuestionOptions
from engine.tasks.columns import Column, matching
from engine.tasks.hub import read_dataset, read_parquet
from engine.tasks.model import Question, Task
from engine.tasks.rows import Row, Table, read_delimited, read_json
from engine.text import well_formed

SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")

_AGENT_SECONDS = 3600.0
_LONGEST_METADATA = 200


class QuestionFiles:
    def __init__(self, options: QuestionOptions) -> None:
        self._options = options

    def accepts(self, path: Path) -> bool:
        return path.suffix.lower() in SUFFIXES and path.is_file()

    def load(self, path: Path) -> list[Task]:
        if (shown := well_formed(str(path))) != str(path):
            raise InputError(f"{shown}: the path is not UTF-8 text; rename the file")
        if self._options.subset or self._options.split:
            raise InputError(f"{path}: --subset and --split are for hf: datasets, not files")
        return _tasks(str(path), self._table(path), self._options)

    def _table(self, path: Path) -> Table:
        suffix = path.suffix.lower()
        if suffix in (".csv", ".tsv"):
            return read_delimited(path, self._wanted_in)
        return read_parquet(path) if suffix == ".parquet" else read_json(path, self._wanted_in)

    def _wanted_in(self, cells: Sequence[str]) -> int:
        named = {"question": self._options.question_column, "answer": self._options.answer_column}
        return sum(bool(matching(role, name, cells)) for role, name in named.items())


def load_dataset(source: str, options: QuestionOptions) -> list[Task]:
    return _tasks(source, read_dataset(source, options), options)


def _tasks(source: str, table: Table, options: QuestionOptions) -> list[Task]:
    rows = [row for row in table.rows if not all(map(_is_blank, row.cells.values()))]
    if not rows:
        raise InputError(f"{source}: it holds no questions")
    questions = Column.find(source, table, "question", options.question_column)
    answers = Column.find(source, table, "answer", options.answer_column)
    if questions.spellings == answers.spellings:
        raise InputError(f"{source}: '{answers.spellings[0]}' cannot be both question and answer")
    if table.delimiter:
        _refuse_bracketed_numbers(answers, rows)
    if table.delimiter == ";":  # Spreadsheets use it where the decimal mark is a comma.
        _refuse_decimal_commas(answers, rows)
    path, used = Path(source), {*questions.spellings, *answers.spellings}
    tasks = []
    # Numbered before the filter, so that a name means the same row in every run.
    for number, row in _within_range(source, table, list(enumerate(rows, 1)), options):
        text = "\n\n".join(filter(None, (options.before, questions.question(row), options.after)))
        answer = answers.answer(row)
        digest = hashlib.sha256(json.dumps([text, answer]).encode()).hexdigest()
        task = Task(
            name=f"q{number:04}",
            path=path,
            instruction=f"{text}\n\n{prompt('question')}",
            question=Question(text, answer, digest),
            agent_timeout=_AGENT_SECONDS,
            metadata=_metadata(row, used),
        )
        tasks.append(task)
    return tasks


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _within_range(
    source: str, table: Table, rows: list[tuple[int, Row]], options: QuestionOptions
) -> list[tuple[int, Row]]:
    low, high = options.min_difficulty, options.max_difficulty
    if low is None and high is None:
        if options.difficulty_column:
            raise InputError("--difficulty-column needs --min-difficulty or --max-difficulty")
        return rows
    low, high = -math.inf if low is None else low, math.inf if high is None else high
    column = Column.find(source, table, "difficulty", options.difficulty_column)
    rated = [(value, each) for each in rows if (value := column.number(each[1])) is not None]
    if kept := [each for value, each in rated if low <= value <= high]:
        return kept
    values = sorted(value for value, _ in rated)
    found = f"runs from {values[0]:g} to {values[-1]:g}" if values else "is empty"
    raise InputError(f"{source}: no row is in the range; '{column.spellings[0]}' {found}")


def _refuse_bracketed_numbers(column: Column, rows: Sequence[Row]) -> None:
    """Accounting formats show -12 as (12), which would be graded as 12."""
    for row in rows:
        text = row.cells.get(column.spellings[0], "").strip()
        # With a comma and no decimals, it may well be a point, such as (1,200).
        if found := re.fullmatch(r"\((\d+|\d[\d,]*\.\d+)\)", text):
            cause = f"the answer '{text}' has two readings; write -{found[1]} or {found[1]}"
            raise column.problem(row, cause)


def _refuse_decimal_commas(column: Column, rows: Sequence[Row]) -> None:
    """Read as a list or as thousands, 2,5 and 2,125 would fail every right answer."""
    cells = [(row, row.cells.get(column.spellings[0], "").strip()) for row in rows]
    if any(re.search(r"\\|\d\.\d{1,2}\b(?![.,]\d)", text) for _, text in cells):
        return  # LaTeX or a decimal point: the commas are not a spreadsheet's.
    for row, text in cells:
        if re.fullmatch(r"[-+]?\d[\d.\s]*,\d+", text):
            raise column.problem(
                row,
                f"the comma in the answer '{text}' has several readings. Write decimals with "
                "a point, thousands with no mark, and lists with a space after each comma",
            )


def _metadata(row: Row, used: set[str]) -> dict[str, Any]:
    """The row's other short values, such as a subject or a level."""
    return {
        well_formed(name): _storable(value)
        for name, value in row.cells.items()
        if name and name not in used and isinstance(value, str | int | float | Decimal)
        if len(str(value)) <= _LONGEST_METADATA
    }


def _storable(value: str | float | Decimal) -> str | float:
    if isinstance(value, Decimal):
        return float(value)
    return well_formed(value) if isinstance(value, str) else value
