"""Making an httpx client, the same way for every service."""

import asyncio
import ssl
from functools import cache
from importlib.metadata import version

import httpx

from engine.urls import is_loopback


async def new_client(url: str) -> httpx.AsyncClient:
    tls, agent = await asyncio.to_thread(_client_basics)
    return httpx.AsyncClient(
        verify=tls,
        headers={"User-Agent": agent},
        timeout=httpx.Timeout(None, connect=30),
        # A proxy from the environment could not reach this machine's loopback.
        trust_env=not is_loopback(url),
    )


@cache
def _client_basics() -> tuple[ssl.SSLContext, str]:
    return httpx.create_ssl_context(), f"rolldeck/{version('rolldeck')}"
