"""Records as the database holds them: JSON, compressed where it can be long."""

import zlib
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from engine.errors import HistoryError

Record = TypeVar("Record", bound=BaseModel)


def pack(record: BaseModel) -> bytes:
    return zlib.compress(record.model_dump_json().encode(), 3)


def unpack(kind: type[Record], stored: str | bytes, path: Path) -> Record:
    try:
        text = zlib.decompress(stored) if isinstance(stored, bytes) else stored
        return kind.model_validate_json(text)
    except (zlib.error, ValidationError) as error:
        raise HistoryError(
            f"{path} holds a damaged {kind.__name__.lower()} record, or one from a newer "
            "rolldeck. Restore a backup, or upgrade"
        ) from error
