"""Each provider's credentials, and logging in and out."""

import asyncio
import os
from collections.abc import Callable
from pathlib import Path

from engine.auth import kimi
from engine.auth.keys import KeyCredentials, read_key
from engine.auth.oauth import OAuthClient
from engine.auth.protocol import Credentials, DeviceCode, LoginStatus
from engine.auth.settings import OAuthSettings
from engine.auth.store import SecretStore
from engine.auth.tokens import OAuthCredentials
from engine.errors import AuthError, InputError
from engine.providers.profiles import BUILT_IN, ProviderSettings, find_profile


class Logins:
    def __init__(self, home: Path, configured: dict[str, ProviderSettings]) -> None:
        self._folder = home / "auth"
        self._configured = configured
        self._keys: dict[tuple[str, str | None], KeyCredentials] = {}
        self._logins: dict[str, OAuthCredentials] = {}

    async def credentials(self, name: str) -> Credentials:
        """Raises InputError if the key is not set, or nobody is logged in."""
        variable, oauth = self._method(name)
        if oauth is None:
            key = read_key(name, variable) if variable else None
            fresh = KeyCredentials(key, await self._headers(name))
            return self._keys.setdefault((name, key), fresh)
        login = await self._login(name, oauth)
        try:
            await login.load()
        except AuthError as error:
            raise InputError(str(error)) from None
        return login

    async def login(self, name: str, show: Callable[[DeviceCode], None]) -> LoginStatus:
        """Runs the device flow. `show` is called again if a code expires and is replaced."""
        variable, oauth = self._method(name)
        if oauth is None:
            renewal = "To change it, set the variable and start rolldeck again"
            uses = f"uses the key in {variable}. {renewal}" if variable else "needs no key"
            raise InputError(
                f"provider '{name}' {uses}. A login needs a [providers.{name}.oauth] table "
                "in config.toml" + f", with {variable} unset" * self._has_both(name)
            )
        await (await self._login(name, oauth)).login(show)
        return await self._status(name)

    async def logout(self, name: str) -> bool:
        """Returns whether there was a login. It works whatever the settings say by now."""
        if login := self._logins.get(name):
            return await login.logout()
        store = SecretStore(self._folder, name)
        async with store.lock():
            existed = await store.delete()
        if not existed:
            find_profile(name, self._configured)
        return existed

    async def status(self) -> list[LoginStatus]:
        names = sorted({*BUILT_IN, *self._configured})
        return list(await asyncio.gather(*map(self._status, names)))

    async def _status(self, name: str) -> LoginStatus:
        variable, oauth = self._method(name)
        if not (variable or oauth):
            return LoginStatus(provider=name, method="none", ready=True)
        try:
            if oauth:
                return await self._saved_login(name, oauth)
            read_key(name, variable or "")
        except (InputError, AuthError) as error:
            method = "oauth" if oauth else "key"
            return LoginStatus(
                provider=name, method=method, ready=False, variable=variable, problem=str(error)
            )
        return LoginStatus(
            provider=name, method="key", ready=True, store="environment", variable=variable
        )

    async def _saved_login(self, name: str, oauth: OAuthSettings) -> LoginStatus:
        store = SecretStore(self._folder, name)
        saved = OAuthCredentials(OAuthClient(name, _adjusted(name, oauth)), store)
        await saved.load()
        token = saved.status()
        expires_at = token.expires_at if token else None
        return LoginStatus(
            provider=name, method="oauth", ready=True, store=store.place, expires_at=expires_at
        )

    def _chosen(self, name: str) -> tuple[str | None, OAuthSettings | None]:
        """What `config.toml` says of secrets sets aside what is built in."""
        profile, own = find_profile(name, self._configured), self._configured.get(name)
        if own and (own.api_key_env or own.oauth):
            return own.api_key_env, own.oauth and profile.oauth
        return profile.api_key_env, profile.oauth

    def _has_both(self, name: str) -> bool:
        return all(self._chosen(name))

    def _method(self, name: str) -> tuple[str | None, OAuthSettings | None]:
        """The key's variable or the oauth table, never both. A key that is set comes first."""
        variable, oauth = self._chosen(name)
        if oauth and not (variable and os.environ.get(variable, "").strip()):
            return None, oauth
        return variable, None

    async def _login(self, name: str, oauth: OAuthSettings) -> OAuthCredentials:
        if name not in self._logins:
            client = OAuthClient(name, _adjusted(name, oauth), await self._headers(name))
            self._logins.setdefault(name, OAuthCredentials(client, SecretStore(self._folder, name)))
        return self._logins[name]

    async def _headers(self, name: str) -> dict[str, str]:
        if name != kimi.NAME:
            return {}
        return await asyncio.to_thread(kimi.device_headers, self._folder)


def _adjusted(name: str, oauth: OAuthSettings) -> OAuthSettings:
    if name != kimi.NAME:
        return oauth
    if not oauth.client_id:
        raise InputError(kimi.NO_CLIENT_ID)
    return kimi.with_host_override(oauth)
