"""Keeping the values of `--pass-env` out of what is recorded and shown."""

from collections.abc import Iterable
from typing import Any, TypeVar

from pydantic import BaseModel

Value = TypeVar("Value")

_SHORTEST = 8  # A shorter value is a setting such as "true", and is in all sorts of text.


class Mask:
    def __init__(self, values: Iterable[str] = ()) -> None:
        stripped = (each.strip() for each in values)
        self._values = sorted((v for v in stripped if len(v) >= _SHORTEST), key=len, reverse=True)

    def __call__(self, value: Value) -> Value:
        return self._masked(value) if self._values else value

    def _masked(self, value: Any) -> Any:
        match value:
            case str():
                for each in self._values:
                    value = value.replace(each, "[secret]")
            case BaseModel():
                return value.model_copy(update=self._masked(dict(value)))
            case dict():
                return {key: self._masked(each) for key, each in value.items()}
            case list() | tuple():
                return type(value)(map(self._masked, value))
        return value
