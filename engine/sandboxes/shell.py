"""The Sandbox protocol, built on command channels. A backend only says how to reach a shell."""

import asyncio
import io
import posixpath
import secrets
import tarfile
import tempfile
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from shlex import quote
from typing import IO

from engine import folders
from engine.concurrency import stop, uninterrupted
from engine.errors import SandboxError
from engine.sandboxes.channel import Channel, ChannelClosed, Connection, Sink
from engine.sandboxes.job import BackgroundJob
from engine.sandboxes.protocol import (
    DOWNLOAD_LIMIT,
    OUTPUT_LIMIT,
    READ_LIMIT,
    ROOT,
    CommandResult,
    FileError,
    Paths,
    SandboxLost,
)
from engine.text import CappedOutput, last_line

_LONGEST_INLINE_COMMAND = 64 * 1024  # Linux refuses a variable or an argument over 128 KiB.
_TRANSFER_TIMEOUT = 600.0
_KILLED = 137
_MISSING, _NOT_A_FILE = 90, 91


class ShellSandbox(ABC):
    def __init__(self, sandbox_id: str, paths: Paths, env: Mapping[str, str]) -> None:
        self.id = sandbox_id
        self.paths = paths
        self._env = env
        self._channels: set[Channel] = set()
        self._idle: dict[str | None, list[Channel]] = defaultdict(list)
        self._jobs: set[asyncio.Task[CommandResult]] = set()

    @abstractmethod
    async def _connect(self, user: str | None) -> Connection:
        """Start `sh` inside, as `user`, in the workdir."""

    @abstractmethod
    async def _loss(self) -> SandboxLost | None:
        """What happened to the sandbox, or None if it is still there."""

    async def _killed_for_memory(self) -> bool:
        """Whether the memory limit has killed a process since the last time this was asked."""
        return False

    def _account(self, user: str | None) -> str | None:
        """The user to connect as. None is the sandbox's own."""
        return None

    async def close(self) -> None:
        await stop(*self._jobs)
        await asyncio.gather(*(channel.close() for channel in self._channels))
        self._channels.clear()
        self._idle.clear()

    async def run(
        self,
        command: str,
        *,
        timeout: float | None = None,
        user: str | None = None,
        env: Mapping[str, str] | None = None,
        output: CappedOutput | None = None,
        on_output: Callable[[], None] | None = None,
    ) -> CommandResult:
        captured = output or CappedOutput(OUTPUT_LIMIT)

        def sink(data: bytes) -> None:
            captured.write(data)
            if on_output:
                on_output()

        started = time.monotonic()
        script = await self._fit_inline(_exports(env or {}) + command, user)
        code, late = await self._execute(script, timeout, user, sink)
        seconds, text = time.monotonic() - started, captured.text()
        killed = not late and (code == _KILLED or "Killed" in text)
        return CommandResult(code, text, seconds, late, killed and await self._killed_for_memory())

    def start_job(
        self,
        command: str,
        *,
        timeout: float | None = None,
        user: str | None = None,
        env: Mapping[str, str] | None = None,
    ) -> BackgroundJob:
        output = CappedOutput(OUTPUT_LIMIT)
        running = self.run(command, timeout=timeout, user=user, env=env, output=output)
        task = asyncio.create_task(running)
        self._jobs.add(task)
        return BackgroundJob(task, output)

    async def upload_content(
        self, content: str | bytes, path: str, *, user: str | None = None
    ) -> None:
        data = content.encode() if isinstance(content, str) else content
        await self._upload(self._write_command(path), io.BytesIO(data), path, user)

    async def upload_file(self, source: Path, path: str, *, user: str | None = None) -> None:
        command = self._write_command(path)
        with source.open("rb") as file:
            if source.stat().st_mode & 0o100:
                command += f" && chmod +x {quote(self._absolute(path))}"
            await self._upload(command, file, path, user)

    async def upload_bundle(
        self,
        files: Path | Mapping[str, str | bytes],
        folder: str,
        *,
        user: str | None = None,
        scripts: bool = False,
    ) -> None:
        target = quote(self._absolute(folder))
        with tempfile.SpooledTemporaryFile(1024 * 1024) as archive:
            if isinstance(files, Path):
                packing = asyncio.to_thread(folders.pack_folder, files, archive, scripts=scripts)
            else:
                packing = asyncio.to_thread(folders.pack_contents, files, archive)
            await uninterrupted(packing)
            unpack = f"mkdir -p {target} && tar -xmof - -C {target}"
            await self._upload(unpack, archive, folder, user)

    async def read_file(
        self, path: str, *, user: str | None = None, limit: int = READ_LIMIT
    ) -> bytes | None:
        file, data = quote(self._absolute(path)), bytearray()
        command = (
            f"[ -e {file} ] || exit {_MISSING}; [ -f {file} ] || exit {_NOT_A_FILE}; "
            f"exec head -c {limit + 1} {file} 2>/dev/null"
        )
        code, _ = await self._execute(command, _TRANSFER_TIMEOUT, user, data.extend)
        if code == _MISSING:
            return None
        if code:
            cause = "is not a regular file" if code == _NOT_A_FILE else "cannot be read"
            raise FileError(f"{path} {cause}")
        if len(data) > limit:
            raise FileError(f"{path} is larger than the limit of {limit:,} bytes")
        return bytes(data)

    async def download(self, path: str, destination: Path, *, exclude: Sequence[str] = ()) -> int:
        parent, name = posixpath.split(posixpath.normpath(self._absolute(path)))
        options = " ".join(quote(f"--exclude={pattern}") for pattern in exclude)
        command = (
            f"cd {quote(parent)} 2>/dev/null && [ -e {quote('./' + name)} ] || exit {_MISSING}; "
            f"tar {options} -cf - {quote('./' + name)} 2>/dev/null | head -c {DOWNLOAD_LIMIT + 1}"
        )
        with tempfile.SpooledTemporaryFile(1024 * 1024) as archive:

            def sink(data: bytes) -> None:
                archive.write(data)

            code, _ = await self._execute(command, _TRANSFER_TIMEOUT, ROOT, sink)
            if code == _MISSING:
                return 0
            if archive.tell() > DOWNLOAD_LIMIT:
                raise FileError(f"{path} is larger than the limit of {DOWNLOAD_LIMIT >> 20} MiB")
            archive.seek(0)
            try:
                return await uninterrupted(
                    asyncio.to_thread(folders.unpack_files, archive, destination, strip=1)
                )
            except (tarfile.TarError, OSError) as error:
                raise FileError(f"cannot copy {path} out: {error}") from error

    def _absolute(self, path: str) -> str:
        if "\0" in path:
            raise FileError("a path cannot hold a NUL character")
        return posixpath.join(self.paths.workdir, path)

    def _write_command(self, path: str) -> str:
        target = self._absolute(path)
        file, parent = quote(target), quote(posixpath.dirname(target))
        return (
            f"if [ -p {file} ]; then echo it is a named pipe; exit 1; fi; "
            f"{{ [ -d {parent} ] || mkdir -p {parent}; }} && cat >{file}"
        )

    async def _fit_inline(self, command: str, user: str | None) -> str:
        if "\0" in command:
            raise SandboxError("a command cannot hold a NUL character")
        if len(command.encode(errors="replace")) <= _LONGEST_INLINE_COMMAND:
            return command
        file = f'"${{TMPDIR:-/tmp}}/command-{secrets.token_hex(8)}"'
        script = f"rm -f {file}; {command}".encode(errors="replace")
        await self._upload(f"cat >{file}", io.BytesIO(script), "the command", user)
        return f". {file}"

    async def _execute(
        self, command: str, timeout: float | None, user: str | None, sink: Sink
    ) -> tuple[int, bool]:
        try:
            async with self._channel(user) as channel:
                return await channel.run(command, self.paths.workdir, timeout, sink)
        except ChannelClosed as error:
            # `kill -9 -1` ends the channel and spares the sandbox: to its author, a killed command.
            await self._confirm_alive(user, error)
            return _KILLED, False

    async def _upload(self, command: str, data: IO[bytes], what: str, user: str | None) -> None:
        output = CappedOutput(2048)
        size = data.seek(0, io.SEEK_END)
        data.seek(0)
        try:
            async with self._channel(user) as channel, asyncio.timeout(_TRANSFER_TIMEOUT):
                code = await channel.feed(command, data, size, output.write)
        except (ChannelClosed, TimeoutError) as error:
            await self._confirm_alive(user, error)
            raise FileError(f"cannot write {what}: the transfer broke", transient=True) from error
        if code:
            raise FileError(f"cannot write {what}: {last_line(output.text())}")

    async def _confirm_alive(self, user: str | None, cause: Exception) -> None:
        for channel in self._idle.pop(self._account(user), []):
            await self._drop(channel)
        try:
            async with self._channel(user) as channel:
                await channel.run(":", self.paths.workdir, 30, lambda _: None)
        except ChannelClosed as error:
            loss = await self._loss()
            raise loss or SandboxLost(f"the sandbox is broken: {error}", transient=True) from cause

    @asynccontextmanager
    async def _channel(self, user: str | None) -> AsyncIterator[Channel]:
        account = self._account(user)
        idle = self._idle[account]
        while idle and not idle[-1].reusable:
            await self._drop(idle.pop())
        channel = idle.pop() if idle else (await self._open(account))[0]
        try:
            yield channel
        finally:
            if channel.reusable:
                self._idle[account].append(channel)
            else:
                await uninterrupted(self._drop(channel))

    async def _open(self, account: str | None) -> tuple[Channel, str]:
        channel = Channel(await self._connect(account))
        self._channels.add(channel)
        try:
            async with asyncio.timeout(120):
                return channel, await channel.greet(_exports(self._env))
        except TimeoutError:
            raise ChannelClosed("its shell did not answer") from None

    async def _drop(self, channel: Channel) -> None:
        await channel.close()
        self._channels.discard(channel)

    async def start(self) -> None:
        """Open the first channel. An empty workdir means wherever that shell starts."""
        try:
            channel, folder = await self._open(None)
        except ChannelClosed as error:
            loss = await self._loss() or error
            raise SandboxError(f"the sandbox did not start: {loss}", transient=True) from error
        self._idle[None].append(channel)
        if not self.paths.workdir:
            self.paths = Paths(workdir=folder)


def _exports(env: Mapping[str, str]) -> str:
    return "".join(f"export {quote(f'{name}={value}')}; " for name, value in env.items())
