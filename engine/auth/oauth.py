"""Talking to an authorization server: the device flow of RFC 8628, and refresh."""

import asyncio
import json
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from pydantic import Field

from engine.auth.keys import fits_header
from engine.auth.protocol import DeviceCode
from engine.auth.settings import OAuthSettings
from engine.concurrency import uninterrupted
from engine.errors import AuthError, Fault, InputError, ProviderError
from engine.http_client import route_to
from engine.messages import Frozen
from engine.text import shorten, well_formed, without_secrets
from engine.urls import check_url

if TYPE_CHECKING:
    import httpx

DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"

_REQUEST_TIMEOUT = 30.0
_LARGEST_ANSWER = 1024 * 1024
_LOGIN_TIMEOUT = 900.0
_REFRESH_MARGIN = 120.0
_ASSUMED_LIFETIME = 3600.0
"""`expires_in` is optional. If a token without it dies sooner, a 401 says so."""
_LOST_POLLS = 3


class Clock:
    """The wall clock, which goes on while the machine sleeps. A monotonic one does not."""

    def now(self) -> float:
        return time.time()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


class Tokens(Frozen):
    access_token: str = Field(repr=False)
    refresh_token: str | None = Field(repr=False)
    issued_at: float
    expires_at: float
    token_url: str
    """Who issued them. They are not used once the settings name another server."""

    @property
    def refresh_at(self) -> float:
        return self.expires_at - min(_REFRESH_MARGIN, (self.expires_at - self.issued_at) / 2)


class _Answer(Frozen):
    status: int
    fields: dict[str, Any] = Field(repr=False)
    sent_at: float
    explanation: str

    @property
    def error(self) -> Any:
        return self.fields.get("error")

    @property
    def ok(self) -> bool:
        return self.status == 200 and not self.error  # Some servers refuse under 200.

    def text(self, key: str) -> str | None:
        value = self.fields.get(key)
        return well_formed(value) if isinstance(value, str) and value else None

    def seconds(self, key: str, default: float) -> float:
        try:
            value = float(self.fields[key])
        except (KeyError, TypeError, ValueError, OverflowError):
            return default
        return value if math.isfinite(value) and value > 0 else default


class OAuthClient:
    def __init__(
        self,
        provider: str,
        settings: OAuthSettings,
        headers: dict[str, str] | None = None,
        clock: Clock | None = None,
    ) -> None:
        """Raises InputError if the settings are not complete."""
        if not (settings.device_url and settings.token_url and settings.client_id):
            keys = ("device_url", "token_url", "client_id")
            missing = " and ".join(key for key in keys if not getattr(settings, key))
            raise InputError(f"set {missing} under [providers.{provider}.oauth] in config.toml")
        self.provider = provider
        self.headers = headers or {}
        self.clock = clock or Clock()
        self.token_url = settings.token_url
        self._device_url = settings.device_url
        self._client_id = settings.client_id
        self._scope = settings.scope

    async def authorize(self, show: Callable[[DeviceCode], None]) -> Tokens:
        """Show codes, a new one each time one expires, until the operator approves one."""
        deadline = self.clock.now() + _LOGIN_TIMEOUT
        while self.clock.now() < deadline:
            grant = await self._post(self._device_url, {"scope": self._scope})
            code = self._code(grant)
            show(code)
            if tokens := await self._poll(grant, min(code.expires_at, deadline)):
                return tokens
        minutes = f"{_LOGIN_TIMEOUT / 60:.0f} minutes"
        raise AuthError(f"the login to '{self.provider}' was not approved in {minutes}")

    async def refresh(self, tokens: Tokens, keep: Callable[[Tokens], Awaitable[None]]) -> Tokens:
        """One try. Raises AuthError if the server refuses, and a transient Fault otherwise.

        The old tokens are spent, so `keep` gets the new ones before anything else is awaited.
        """
        if not tokens.refresh_token:
            raise AuthError(f"'{self.provider}' gave no refresh token")
        form = {"grant_type": "refresh_token", "refresh_token": tokens.refresh_token}
        url, secrets = self.token_url, (tokens.refresh_token, tokens.access_token)
        async with _client_for(url) as client:
            answer = await self._send(client, url, form, secrets)
            if not answer.ok:
                raise self._refusal(url, answer)
            await keep(new := self._tokens(answer, tokens.refresh_token))
        return new

    def _code(self, grant: _Answer) -> DeviceCode:
        if not grant.ok:
            raise self._refusal(self._device_url, grant)
        names = ("verification_uri_complete", "verification_uri", "verification_url")
        url, user_code = next(filter(None, map(grant.text, names)), ""), grant.text("user_code")
        if not (user_code and grant.text("device_code")):
            raise ProviderError(f"{self._device_url} answered without a device code")
        try:
            check_url(url)  # It is handed to a browser.
        except ValueError:
            raise ProviderError(f"{self._device_url} named no web page for the code") from None
        expires_at = grant.sent_at + grant.seconds("expires_in", _LOGIN_TIMEOUT)
        return DeviceCode(user_code=user_code, url=url, expires_at=expires_at)

    async def _poll(self, grant: _Answer, until: float) -> Tokens | None:
        """None once the code has expired."""
        device_code, interval = grant.text("device_code"), max(grant.seconds("interval", 5), 1)
        form, lost = {"grant_type": DEVICE_GRANT, "device_code": device_code}, 0
        while True:
            try:
                answer, lost = await self._post(self.token_url, form, device_code), 0
            except ProviderError:
                if (lost := lost + 1) == _LOST_POLLS:
                    raise
                await self.clock.sleep(interval * 2**lost)
                continue
            if answer.ok:
                return self._tokens(answer, None)
            if answer.error == "slow_down" or answer.status == 429:
                interval += 5
            elif answer.error == "access_denied":
                raise AuthError(f"the login to '{self.provider}' was denied")
            elif answer.error not in ("authorization_pending", "expired_token"):
                raise self._refusal(self.token_url, answer)
            # Also after `expired_token`, or a server that always says so would be flooded.
            await self.clock.sleep(min(interval, max(until - self.clock.now(), 1)))
            if answer.error == "expired_token" or self.clock.now() >= until:
                return None

    def _tokens(self, answer: _Answer, refresh_token: str | None) -> Tokens:
        access_token = answer.text("access_token")
        if not (access_token and fits_header(access_token)):
            raise ProviderError(f"{self.token_url} sent no usable access token", transient=True)
        return Tokens(
            access_token=access_token,
            refresh_token=answer.text("refresh_token") or refresh_token,
            issued_at=answer.sent_at,
            expires_at=answer.sent_at + answer.seconds("expires_in", _ASSUMED_LIFETIME),
            token_url=self.token_url,
        )

    def _refusal(self, url: str, answer: _Answer) -> Fault:
        message = f"{url} answered HTTP {answer.status}: {answer.explanation}"
        if answer.error != "invalid_grant" and (
            answer.status in (408, 429) or answer.status >= 500
        ):
            return ProviderError(message, transient=True)
        return AuthError(message)

    async def _post(self, url: str, form: dict[str, Any], *secrets: str | None) -> _Answer:
        async with _client_for(url) as client:
            return await self._send(client, url, form, secrets)

    async def _send(
        self,
        client: "httpx.AsyncClient",
        url: str,
        form: dict[str, Any],
        secrets: tuple[str | None, ...],
    ) -> _Answer:
        import httpx

        data = {"client_id": self._client_id} | {k: v for k, v in form.items() if v}
        headers = {"Accept": "application/json", **self.headers}
        sent_at = self.clock.now()
        try:
            async with (
                asyncio.timeout(_REQUEST_TIMEOUT),
                client.stream("POST", url, data=data, headers=headers) as response,
            ):
                fields = await _json_object(response)
        except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
            cause = _without(secrets, str(error)) or type(error).__name__
            raise ProviderError(f"cannot reach {url}: {cause}", transient=True) from None
        said = ": ".join(str(fields[k]) for k in ("error", "error_description") if fields.get(k))
        return _Answer(
            status=response.status_code,
            fields=fields,
            sent_at=sent_at,
            explanation=_without(secrets, said) or "no explanation",
        )


@asynccontextmanager
async def _client_for(url: str) -> AsyncIterator["httpx.AsyncClient"]:
    import httpx  # It is slow to import, and only logins need it.

    route = await asyncio.to_thread(route_to, url)
    client = httpx.AsyncClient(
        verify=route.tls,
        headers=route.headers,
        proxy=route.proxy,
        trust_env=False,
        timeout=None,
    )
    try:
        yield client
    finally:
        await uninterrupted(client.aclose())


async def _json_object(response: "httpx.Response") -> dict[str, Any]:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > _LARGEST_ANSWER:
            limit = f"{_LARGEST_ANSWER >> 20} MiB"
            raise ProviderError(f"{response.url} answered with over {limit}", transient=True)
    try:
        value = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _without(secrets: tuple[str | None, ...], text: str) -> str:
    """Servers quote what they refuse."""
    return shorten(without_secrets(well_formed(text[:10_000]), secrets), 300)
