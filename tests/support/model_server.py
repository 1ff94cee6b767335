"""A scripted model on loopback. Subclasses speak one wire format, and are strict about it."""

import asyncio
import inspect
import json
import re
from dataclasses import dataclass, field

from aiohttp import web


@dataclass
class Reply:
    """What the model says, in no particular wire format."""

    text: str = ""
    reasoning: str | None = None
    calls: list = field(default_factory=list)
    """Pairs of a tool's name and its arguments: a dict, or raw text."""
    cut_off: bool = False
    """It ran into the output limit."""
    hold: asyncio.Event | None = None
    """The stream stops before its last events until this is set."""

    def raw_calls(self):
        return [(name, a if isinstance(a, str) else json.dumps(a)) for name, a in self.calls]


@dataclass
class Raw:
    """An HTTP response, as given."""

    status: int = 200
    body: str | bytes = ""
    headers: dict = field(default_factory=dict)


class Refused(Exception):
    """The real API would answer this request with HTTP 400."""


def shell(command, **options):
    return Reply(calls=[("shell", {"command": command})], **options)


def require(condition, reason):
    if not condition:
        raise Refused(reason)


def require_known(fields, names):
    unknown = set(fields) - set(names.split())
    require(not unknown, f"unknown fields: {sorted(unknown)}")


def require_call(name, arguments):
    """`arguments` is JSON text."""
    require(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name), "a call's name is not valid")
    try:
        json.dumps(json.loads(arguments), allow_nan=False, ensure_ascii=False).encode()
    except ValueError:
        raise Refused("arguments are not JSON") from None


def require_data_url(url):
    require(re.fullmatch(r"data:image/\w+;base64,[A-Za-z0-9+/=]+", url), "not an image's URL")


def named_events(events):
    return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]


class ModelServer:
    api: str
    path: str

    def __init__(self):
        self.requests = []
        self.headers = []
        self.refusals = []
        self.respond = lambda body: Reply("Done.")
        """Takes a request's body, and gives a Reply, a Raw, or an aiohttp handler. May be async."""

    def play(self, *steps):
        """Answer requests with these, in order, and then with "Done." for ever."""
        left = list(steps)
        self.respond = lambda body: left.pop(0) if left else Reply("Done.")

    def converse(self, *steps):
        """Take every conversation through these replies, however many run at once."""
        self.respond = lambda body: (*steps, Reply("Done."))[min(self.turns(body), len(steps))]

    def check(self, body, headers):
        raise NotImplementedError

    def turns(self, body):
        """How many replies the conversation already holds."""
        raise NotImplementedError

    def events(self, reply, body):
        """The stream for a reply, as pieces of text."""
        raise NotImplementedError

    def whole(self, reply, body):
        raise NotImplementedError

    async def __aenter__(self):
        app = web.Application(client_max_size=64 * 1024 * 1024)
        app.router.add_post(f"/v1{self.path}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _handle(self, request):
        body = await request.json()
        self.requests.append(body)
        self.headers.append(request.headers)
        try:
            require(len(request.headers.getall("User-Agent", [])) == 1, "send one User-Agent")
            self.check(body, request.headers)
        except Refused as refusal:
            self.refusals.append(str(refusal))
            error = {"type": "invalid_request_error", "message": str(refusal)}
            return web.json_response({"error": error}, status=400)
        step = self.respond(body)
        step = await step if inspect.isawaitable(step) else step
        if isinstance(step, Raw):
            data = step.body.encode() if isinstance(step.body, str) else step.body
            return web.Response(status=step.status, body=data, headers=step.headers)
        if not isinstance(step, Reply):
            return await step(request)
        if not body.get("stream"):
            return web.json_response(self.whole(step, body))
        return await self._stream(request, list(self.events(step, body)), step.hold)

    async def _stream(self, request, events, hold):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for number, event in enumerate(events):
            if hold and number == len(events) - 3:
                await hold.wait()
            await response.write(event.encode())
        return response


def pieces(text, size=7):
    return [text[start : start + size] for start in range(0, len(text), size)]
