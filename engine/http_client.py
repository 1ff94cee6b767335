"""Making an httpx client, the same way for every service."""

import asyncio
import ipaddress
import ssl
from functools import cache
from importlib.metadata import version

import httpx


async def new_client(url: str) -> httpx.AsyncClient:
    tls, agent = await asyncio.to_thread(_client_basics)
    return httpx.AsyncClient(
        verify=tls,
        headers={"User-Agent": agent},
        timeout=httpx.Timeout(None, connect=30),
        # A proxy from the environment could not reach this machine's loopback.
        trust_env=not _is_loopback(httpx.URL(url).host),
    )


@cache
def _client_basics() -> tuple[ssl.SSLContext, str]:
    return httpx.create_ssl_context(), f"rolldeck/{version('rolldeck')}"


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
