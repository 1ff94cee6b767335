"""The `scripted` provider. It brings its own server, so a demo run can be retried any time."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from engine.demo.model_server import ATTEMPT_HEADER, ModelServer
from engine.demo.scripts import Playbook
from engine.providers.backoff import SharedBackoff
from engine.providers.exchange import Timeouts
from engine.providers.http import Endpoint, HttpProvider
from engine.providers.profiles import ProviderSettings
from engine.providers.protocol import Model
from engine.records import Attempt


class ScriptedProvider:
    def __init__(self, model: str) -> None:
        self._model = model
        self._backoff = SharedBackoff()
        self._server: asyncio.Task[web.AppRunner] | None = None

    @asynccontextmanager
    async def connect(self, attempt: Attempt) -> AsyncIterator[Model]:
        self._server = self._server or asyncio.create_task(_serve())
        port = (await asyncio.shield(self._server)).addresses[0][1]
        profile = ProviderSettings(
            base_url=f"http://127.0.0.1:{port}/v1", headers={ATTEMPT_HEADER: str(attempt.number)}
        )
        endpoint = Endpoint(profile, self._model, Timeouts(request=900, silence=300))
        async with HttpProvider(endpoint, None, self._backoff).connect(attempt) as model:
            yield model

    async def close(self) -> None:
        if self._server:
            await (await self._server).cleanup()


async def _serve() -> web.AppRunner:
    model = ModelServer(await asyncio.to_thread(Playbook))
    app = web.Application()
    app.router.add_post("/v1/chat/completions", model.complete)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    return runner
