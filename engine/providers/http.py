"""A model behind an HTTP API: connections, credentials and retries."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import httpx

from engine.concurrency import uninterrupted
from engine.errors import Fault
from engine.http_client import new_client
from engine.messages import AssistantMessage
from engine.providers.backoff import SharedBackoff, delay_for
from engine.providers.exchange import Timeouts, exchange
from engine.providers.failures import Busy
from engine.providers.formats import WIRES
from engine.providers.profiles import ProviderSettings
from engine.providers.protocol import Listener, Request
from engine.records import Attempt

_LONGEST_RATE_LIMIT = 1800.0


@dataclass(frozen=True)
class Endpoint:
    profile: ProviderSettings
    model: str
    timeouts: Timeouts


class HttpProvider:
    def __init__(self, endpoint: Endpoint, key: str | None, backoff: SharedBackoff) -> None:
        self._endpoint = endpoint
        self._key = key
        self._backoff = backoff

    @asynccontextmanager
    async def connect(self, attempt: Attempt) -> AsyncIterator["HttpModel"]:
        # A client for each attempt: one pool slows with many streams, and can leak on a cancel.
        client = await new_client(self._endpoint.profile.base_url or "")
        try:
            yield HttpModel(self._endpoint, client, self._key, self._backoff)
        finally:
            await uninterrupted(client.aclose())

    async def close(self) -> None:
        return


class HttpModel:
    def __init__(
        self, endpoint: Endpoint, client: httpx.AsyncClient, key: str | None, backoff: SharedBackoff
    ) -> None:
        self._endpoint = endpoint
        self._client = client
        self._key = key
        self._backoff = backoff
        self._wire = WIRES[endpoint.profile.api](endpoint.model, endpoint.profile)

    async def complete(self, request: Request, listener: Listener) -> AssistantMessage:
        body, began = self._wire.body(request), time.monotonic()
        for failures in itertools.count(1):
            if self._backoff.remaining:
                with listener.waiting(None):
                    await self._backoff.wait()
            sent = time.monotonic()
            try:
                reply = await self._send(body, listener)
            except Fault as fault:
                listener.streaming(None)
                if self._key:
                    fault.args = (str(fault).replace(self._key, "[key]"),)
                delay = self._delay(fault, failures, time.monotonic() - began)
                with listener.waiting(f"{fault}; again in {delay:.1f}s", time.monotonic() - sent):
                    await asyncio.sleep(delay)
            else:
                return reply.model_copy(update={"seconds": time.monotonic() - sent})
        raise AssertionError("unreachable")

    def _delay(self, fault: Fault, failures: int, elapsed: float) -> float:
        """Seconds until the next try. Raises the fault if there should be none."""
        profile = self._endpoint.profile
        delay = delay_for(failures, profile.retry_delay)
        if isinstance(fault, Busy):
            delay = max(delay if fault.retry_after is None else fault.retry_after, 0.05)
            if elapsed + delay > _LONGEST_RATE_LIMIT:
                raise fault
            self._backoff.hold(delay)
        elif not fault.transient or failures > profile.max_retries:
            raise fault
        return delay

    async def _send(self, body: bytes, listener: Listener) -> AssistantMessage:
        profile, reader = self._endpoint.profile, self._wire.reader()
        headers = httpx.Headers({"Content-Type": "application/json"})
        headers.update(self._wire.headers(self._key))
        headers.update(profile.headers)
        request = self._client.build_request(
            "POST", f"{profile.base_url}{self._wire.path}", content=body, headers=headers
        )
        timeouts = self._endpoint.timeouts
        return await exchange(
            self._client, request, reader, timeouts, lambda: listener.streaming(reader.draft)
        )
