"""Reading the operator's files, with errors that name the file, the place and the cause."""

import tomllib
import typing
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from engine.errors import InputError
from engine.text import suggest

Model = TypeVar("Model", bound=BaseModel)

MAX_TEXT_FILE = 4 * 1024 * 1024


def read_text(path: Path) -> str:
    """A text file as editors save them: UTF-8 or marked UTF-16, with any line ending."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_TEXT_FILE + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if len(data) > MAX_TEXT_FILE:
        raise InputError(f"{path}: larger than the limit of {MAX_TEXT_FILE >> 20} MiB")
    try:
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}: line {line} is not UTF-8 text; save it as UTF-8") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from error


def validate(model: type[Model], data: Mapping[str, Any], place: Callable[[str], str]) -> Model:
    """Build `model`. `place` turns a dotted key into the words for where its value came from."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problems = [
            f"{place('.'.join(map(str, each['loc'])))}: {_cause(model, each)}"
            for each in error.errors()
        ]
        raise InputError("\n".join(problems)) from None


def validate_file(model: type[Model], path: Path) -> Model:
    return validate(model, read_toml(path), lambda key: f"{path}: {key}" if key else str(path))


def _cause(model: type[BaseModel], problem: ErrorDetails) -> str:
    if problem["type"] == "extra_forbidden":
        *parents, key = map(str, problem["loc"])
        return f"unknown key. {suggest(key, _table_at(model, parents).model_fields)}"
    if problem["type"] == "missing":
        return "is required"
    if problem["type"] in ("model_type", "dict_type"):
        return "should be a table"
    # The value is left out: a secret pasted under the wrong key must not reach a log.
    return problem["msg"].removeprefix("Value error, ").removeprefix("Input ")


def _table_at(model: type[BaseModel], keys: list[str]) -> type[BaseModel]:
    for key in keys:
        if field := model.model_fields.get(key):
            model = next(_models_in(field.annotation), model)
    return model


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models_in(argument)
