"""Turning `PROVIDER/NAME` into something an agent can call."""

import os
from collections import defaultdict

from engine.errors import InputError
from engine.providers.backoff import SharedBackoff
from engine.providers.exchange import Timeouts
from engine.providers.http import Endpoint, HttpProvider
from engine.providers.profiles import ProviderSettings, find_profile
from engine.providers.protocol import Provider
from engine.spec import RunSpec
from engine.urls import check_url

SCRIPTED = "scripted"


class Providers:
    """An engine's providers. Runs that use the same one share its back-off."""

    def __init__(self, configured: dict[str, ProviderSettings]) -> None:
        self._configured = configured
        self._backoffs: dict[str, SharedBackoff] = defaultdict(SharedBackoff)

    def open(self, spec: RunSpec) -> Provider:
        """Raises InputError for what can be found wrong without sending a request."""
        name, _, model = (spec.model or "").partition("/")
        if not model:
            raise InputError(
                "give the model as --model PROVIDER/NAME, such as --model openai/gpt-5, "
                "or --model local/NAME --base-url URL for a server of your own"
            )
        if name == SCRIPTED:
            from engine.demo.provider import ScriptedProvider

            return ScriptedProvider(model)
        profile = self._profile(name, spec.base_url)
        endpoint = Endpoint(profile, model, Timeouts(spec.request_timeout, spec.silence_timeout))
        return HttpProvider(endpoint, _api_key(name, profile), self._backoffs[name])

    def _profile(self, name: str, base_url: str | None) -> ProviderSettings:
        profile = find_profile(name, self._configured)
        if base_url:
            try:
                return profile.model_copy(update={"base_url": check_url(base_url)})
            except ValueError as error:
                raise InputError(f"--base-url {error}") from None
        if not profile.base_url:
            raise InputError(
                f"provider '{name}' has no address: pass --base-url, "
                f"or set base_url under [providers.{name}] in config.toml"
            )
        return profile


def _api_key(name: str, profile: ProviderSettings) -> str | None:
    if not profile.api_key_env:
        return None
    key = os.environ.get(profile.api_key_env, "").strip()
    if not key:
        raise InputError(f"provider '{name}' needs a key: set {profile.api_key_env}")
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{profile.api_key_env} holds characters that no key has; copy it again")
    return key
