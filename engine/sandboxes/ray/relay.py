"""The Ray actor on each node. It starts the host, and carries bytes to and from it.

It is sent by value and imports nothing of ours, so it can report a node that lacks rolldeck.
"""

import asyncio
import contextlib
import subprocess
import sys

CHUNK = 1024 * 1024
READY = "@ready "


class Relay:
    def __init__(self) -> None:
        self._socket = ""
        self._streams: dict[int, tuple[asyncio.StreamReader, asyncio.StreamWriter]] = {}

    async def start(self, arguments: list[str]) -> str | None:
        """Why the host did not start, if it did not."""
        # Only this process holds the host's input, which therefore ends however this one dies.
        self._host = subprocess.Popen(
            [sys.executable, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            text=True,
        )
        assert self._host.stdout
        problem = "its host ended"
        while line := await asyncio.to_thread(self._host.stdout.readline):
            if line.startswith(READY):
                self._socket = line.removeprefix(READY).strip()
                await asyncio.to_thread(self._host.wait)  # It has forked, and left the rest.
                return None
            problem = line.strip() or problem
        return problem

    async def open(self, number: int, data: bytes) -> None:
        self._streams[number] = await asyncio.open_unix_connection(self._socket, limit=CHUNK)
        await self.write(number, data)

    async def write(self, number: int, data: bytes) -> None:
        if stream := self._streams.get(number):
            with contextlib.suppress(ConnectionError):  # The reader meets the end, and says so.
                stream[1].write(data)
                await stream[1].drain()

    async def read(self, number: int) -> bytes:
        if stream := self._streams.get(number):
            with contextlib.suppress(ConnectionError):
                return await stream[0].read(CHUNK)
        return b""

    async def close(self, number: int) -> None:
        if stream := self._streams.pop(number, None):
            stream[1].close()
