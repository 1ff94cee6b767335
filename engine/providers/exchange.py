"""One HTTP request and its reply, streamed or not."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from dataclasses import dataclass

import httpx

from engine.errors import ProviderError
from engine.messages import AssistantMessage
from engine.providers.failures import embedded_failure, http_failure
from engine.providers.sse import MAX_EVENT, EventParser
from engine.providers.wire import Json, ReplyReader
from engine.text import shorten

MAX_REPLY = 256 * 1024 * 1024


@dataclass(frozen=True)
class Timeouts:
    request: float
    silence: float
    """Between one token and the next. The first may take as long as the request."""


async def exchange(
    client: httpx.AsyncClient,
    request: httpx.Request,
    reader: ReplyReader,
    timeouts: Timeouts,
    on_event: Callable[[], None],
) -> AssistantMessage:
    silence = asyncio.timeout(None)

    def heard() -> None:
        due = asyncio.get_running_loop().time() + timeouts.silence
        silence.reschedule(due if reader.flowing else None)
        on_event()

    try:
        async with (
            asyncio.timeout(timeouts.request),
            silence,
            aclosing(await client.send(request, stream=True)) as response,
        ):
            await _read(response, reader, heard)
        return reader.finish()
    except TimeoutError:
        late = f"no whole reply in {timeouts.request:g}s"
        cause = f"silent for {timeouts.silence:g}s" if silence.expired() else late
        raise ProviderError(cause, transient=True) from None
    except (httpx.ConnectError, httpx.ConnectTimeout) as error:
        cause = f"cannot connect to {request.url.netloc.decode()}: {str(error) or 'timed out'}"
        raise ProviderError(cause, transient=True) from error
    except httpx.HTTPError as error:
        cause = f"the connection broke: {str(error) or type(error).__name__}"
        raise ProviderError(cause, transient=True) from error
    except (TypeError, AttributeError, LookupError, ValueError, RecursionError) as error:
        raise ProviderError(f"the reply is not in the expected format: {error!r}") from error


async def _read(response: httpx.Response, reader: ReplyReader, heard: Callable[[], None]) -> None:
    if not response.is_success:
        raise http_failure(response.status_code, response.headers, await _body(response))
    if "json" in response.headers.get("content-type", ""):
        reader.take_whole(_parse(await _body(response)))
        return
    parser = EventParser()
    async for chunk in _chunks(response, MAX_REPLY):
        if _deliver(parser.feed(chunk), reader):
            heard()
    _deliver(parser.finish(), reader)


def _deliver(events: list[str], reader: ReplyReader) -> bool:
    """Returns whether any event was more than a sign of life."""
    parsed = [_parse(data) for data in events if data.strip() != "[DONE]"]
    real = [event for event in parsed if event.get("type") not in ("ping", "keepalive")]
    for event in real:
        reader.feed(event)
    return bool(real)


def _parse(data: str) -> Json:
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        shown = shorten(data, 80) or "it is empty"
        raise ProviderError(f"the reply is not a JSON object: {shown}", transient=True)
    if value.get("error") or value.get("type") == "error":
        raise embedded_failure(value.get("error") or value)
    return value


async def _chunks(response: httpx.Response, limit: int) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in response.aiter_bytes():
        size += len(chunk)
        if size > limit:
            raise ProviderError(f"the reply is over the limit of {limit >> 20} MiB")
        yield chunk


async def _body(response: httpx.Response) -> str:
    return b"".join([each async for each in _chunks(response, MAX_EVENT)]).decode(errors="replace")
