"""Where a login is kept."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Literal, Protocol
from urllib.parse import quote

from filelock import FileLock, Timeout
from pydantic import ValidationError

from engine.auth import system_keyring
from engine.auth.files import make_private_folder, write_private
from engine.auth.oauth import Tokens
from engine.auth.system_keyring import KeyringUnavailable
from engine.errors import AuthError, ProviderError
from engine.messages import Frozen

Place = Literal["keyring", "file"]

_LOCK_TIMEOUT = 120.0
_WRITER = ThreadPoolExecutor(1, "login")
"""The loop's own threads can all be busy with sandboxes, while a kill would lose the login."""


class Store(Protocol):
    """Methods raise AuthError if the store cannot be used. `save` and `delete` need the lock."""

    def lock(self) -> AbstractAsyncContextManager[None]: ...

    async def probe(self) -> Place | None:
        """Where a new login would go."""
        ...

    async def load(self) -> Tokens | None: ...

    async def save(self, tokens: Tokens, place: Place | None = None) -> None:
        """With no `place`, the login stays where it is, since other processes look there."""
        ...

    async def delete(self) -> bool: ...


class MemoryStore:
    """For a login that ends with the process."""

    def __init__(self) -> None:
        self._tokens: Tokens | None = None

    def lock(self) -> AbstractAsyncContextManager[None]:
        return contextlib.nullcontext()

    async def probe(self) -> None:
        return None

    async def load(self) -> Tokens | None:
        return self._tokens

    async def save(self, tokens: Tokens, place: Place | None = None) -> None:
        self._tokens = tokens

    async def delete(self) -> bool:
        had, self._tokens = self._tokens, None
        return had is not None


class _Record(Frozen):
    """The file holds the tokens, or else says that the keyring does."""

    issued_at: float
    tokens: Tokens | None


class SecretStore:
    """One provider's login, in the system keyring or else in a file.

    The file is there either way, so every process agrees on where the login is, whether or not
    it can reach the keyring.
    """

    def __init__(self, folder: Path, provider: str) -> None:
        self._provider = provider
        self._path = folder / f"{quote(provider, safe='')}.json"
        self._real_folder: Path | None = None
        self._known: Tokens | None = None
        self.place: Place | None = None
        """Where the login was last found or put."""

    @contextlib.asynccontextmanager
    async def lock(self) -> AsyncIterator[None]:
        lock = FileLock(self._path.with_suffix(".lock"), mode=0o600, thread_local=False)
        deadline = time.monotonic() + _LOCK_TIMEOUT
        with self._explained():
            await asyncio.to_thread(make_private_folder, self._path.parent)
            while not _acquired(lock):
                if time.monotonic() > deadline:
                    message = f"another rolldeck process keeps {lock.lock_file} locked"
                    raise ProviderError(message, transient=True)
                await asyncio.sleep(0.02)
        try:
            yield
        finally:
            lock.release()

    async def probe(self) -> Place:
        async with self.lock():  # Shows that the folder can be written.
            pass
        return "keyring" if await system_keyring.works() else "file"

    async def load(self) -> Tokens | None:
        try:
            with self._explained():
                record = await asyncio.to_thread(self._read)
            if record is None:
                self._known = self.place = None
            elif record.tokens:
                self._known, self.place = record.tokens, "file"
            else:
                self._known, self.place = await self._from_keyring(record), "keyring"
        except ValidationError:  # Its message quotes the tokens.
            raise AuthError(
                f"the saved login to '{self._provider}' is damaged: {advice(self._provider)}"
            ) from None
        return self._known

    async def save(self, tokens: Tokens, place: Place | None = None) -> None:
        place = place or self.place or "file"
        if place == "keyring":
            try:
                await system_keyring.write(await self._entry(), tokens.model_dump_json())
            except KeyringUnavailable:
                place = "file"  # The tokens that these replace are dead already.
        record = _Record(issued_at=tokens.issued_at, tokens=tokens if place == "file" else None)
        with self._explained():
            await asyncio.wrap_future(
                _WRITER.submit(write_private, self._path, record.model_dump_json())
            )
        self._known, self.place = tokens, place

    async def delete(self) -> bool:
        with self._explained():
            existed = await asyncio.to_thread(self._path.exists)
            try:
                record = await asyncio.to_thread(self._read)
            except ValidationError:
                record = None
            await asyncio.to_thread(self._path.unlink, missing_ok=True)
        self._known = self.place = None
        try:
            await system_keyring.delete(await self._entry())
        except KeyringUnavailable as error:
            if record and not record.tokens:
                raise AuthError(
                    f"logged out of '{self._provider}', but the system keyring cannot be reached "
                    f"({error}) and still holds the tokens; log out again where it can"
                ) from None
        return existed

    def _read(self) -> _Record | None:
        try:
            return _Record.model_validate_json(self._path.read_bytes())
        except FileNotFoundError:
            return None

    async def _from_keyring(self, record: _Record) -> Tokens | None:
        try:
            text = await system_keyring.read(await self._entry())
        except KeyringUnavailable as error:
            if self._known and self._known.issued_at == record.issued_at:
                return self._known
            raise AuthError(
                f"the login to '{self._provider}' is in the system keyring, which cannot be "
                f"reached ({error}): unlock it, or {advice(self._provider)}"
            ) from None
        return Tokens.model_validate_json(text) if text else None

    async def _entry(self) -> str:
        """Named by the lock's real folder, so that those who share it also share the lock."""
        self._real_folder = self._real_folder or await asyncio.to_thread(self._path.parent.resolve)
        return f"{self._provider} in {quote(bytes(self._real_folder))}"

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise AuthError(f"cannot use {self._path}: {error.strerror}") from error


def advice(provider: str) -> str:
    return f"run `rolldeck auth login {provider}`"


def _acquired(lock: FileLock) -> bool:
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return False
    return True
