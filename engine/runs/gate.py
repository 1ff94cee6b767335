"""Pausing a run. While its gate is shut, no attempt starts and no model is called."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from engine.errors import AuthError, Fault, ProviderError
from engine.messages import AssistantMessage
from engine.providers.protocol import (
    Listener,
    Model,
    Provider,
    QuotaExhausted,
    Request,
    UnknownModel,
    Verbatim,
)
from engine.records import Attempt
from engine.reports import Pause
from engine.text import money

Ready = Callable[[], Awaitable[None]]


class Paused(Fault):
    kind = "interrupted"


_FAULTS: dict[str, type[Fault]] = {
    "login": AuthError,
    "quota": QuotaExhausted,
    "model": UnknownModel,
}


class Gate:
    """With someone watching, attempts wait at a shut gate. With nobody, they end there."""

    def __init__(self, spent: float, max_cost: float | None, on_change: Callable[[], None]) -> None:
        self.pause: Pause | None = None
        self.max_cost = max_cost
        self.attended = False
        self._spent = spent
        self._on_change = on_change
        self._changed = asyncio.Event()

    @property
    def holds(self) -> bool:
        """Whether work waits here. An operator who shuts it means to come back."""
        return self.attended or (self.pause is not None and self.pause.reason == "operator")

    def shut(self, pause: Pause) -> None:
        # Any other reason says more than the operator's own, which they know of.
        if self.pause is None or self.pause.reason == "operator":
            self.pause = pause
            self._tell()

    def open(self) -> None:
        self.pause = None
        self._tell()

    def attend(self, attended: bool) -> None:
        self.attended = attended
        self._tell()

    def spend(self, cost: float | None) -> None:
        self._spent += cost or 0.0

    def is_open(self) -> bool:
        """Ask only with work in hand: a spent budget pauses the run when there is more to do."""
        if self.max_cost is not None and self._spent >= self.max_cost:
            text = f"{money(self._spent)} is spent, and the limit is {money(self.max_cost)}"
            self.shut(Pause(reason="cost", message=text))
        return self.pause is None

    async def pass_through(self, listener: Listener) -> None:
        while not self.is_open():
            assert self.pause
            if not self.holds:
                raise _FAULTS.get(self.pause.reason, Paused)(self.pause.message)
            with listener.waiting(None):
                await self._changed.wait()

    def _tell(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
        self._on_change()


class GatedProvider:
    """Each call first waits for `ready`, so that no money goes on what history cannot take.

    The run cannot do without a model that is `vital`, and pauses if it is not served.
    """

    def __init__(self, provider: Provider, gate: Gate, ready: Ready, *, vital: bool) -> None:
        self._vital = vital
        self._provider = provider
        self._ready = ready
        self._gate = gate

    @asynccontextmanager
    async def connect(self, attempt: Attempt) -> AsyncIterator[Model]:
        async with self._provider.connect(attempt) as model:
            yield _GatedModel(model, self._provider.name, self._gate, self._ready, self._vital)


class _GatedModel:
    def __init__(self, model: Model, provider: str, gate: Gate, ready: Ready, vital: bool) -> None:
        self._vital = vital
        self._ready = ready
        self._model = model
        self._provider = provider
        self._gate = gate

    async def complete(self, request: Request | Verbatim, listener: Listener) -> AssistantMessage:
        while True:
            await self._gate.pass_through(listener)
            await self._ready()
            try:
                reply = await self._model.complete(request, listener)
            except (AuthError, QuotaExhausted, UnknownModel) as fault:
                reason = next(name for name, kind in _FAULTS.items() if isinstance(fault, kind))
                if fault.transient or (reason == "model" and not self._vital):
                    raise
                message = f"{self._provider}: {fault}"
                self._gate.shut(Pause(reason=reason, message=message, provider=self._provider))
                if isinstance(request, Verbatim) and request.outlet.begun:
                    # The agent has half a reply. When it asks again, it will meet the gate.
                    raise ProviderError(str(fault), transient=True) from fault
            else:
                self._gate.spend(reply.usage.cost)
                return reply
