"""The agent's time limit. It stands still while the agent is kept waiting."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager


class AgentClock:
    def __init__(self, on_deadline: Callable[[float | None], None]) -> None:
        self._on_deadline = on_deadline
        self._timeout: asyncio.Timeout | None = None
        self.expired = False

    @asynccontextmanager
    async def limit(self, seconds: float | None) -> AsyncIterator[None]:
        """Cancels the body when the time is up. `expired` then tells."""
        timeout = asyncio.timeout(None)
        try:
            async with timeout:
                self._timeout = timeout
                self._set(seconds)
                yield
        except TimeoutError:
            if not timeout.expired():
                raise
            self.expired = True
        finally:
            self._timeout = None
            self._on_deadline(None)

    @property
    def ticking(self) -> bool:
        """Whether the agent is at work, even if it is being kept waiting."""
        return self._timeout is not None and not self._timeout.expired()

    def run_out(self) -> None:
        self._set(0)
        self._timeout = None  # Nothing may give the time back.

    @contextmanager
    def stopped(self, refund: float = 0.0) -> Iterator[None]:
        when = self._timeout.when() if self._timeout else None
        if when is None:
            yield
            return
        left = when - asyncio.get_running_loop().time() + refund
        self._set(None)
        try:
            yield
        finally:
            self._set(left)

    def _set(self, seconds: float | None) -> None:
        if self._timeout and not self._timeout.expired():
            now = asyncio.get_running_loop().time()
            self._timeout.reschedule(None if seconds is None else now + seconds)
            self._on_deadline(None if seconds is None else time.time() + seconds)
