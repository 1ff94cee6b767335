"""Providers as `config.toml` describes them, and the ones that are built in."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from engine.auth.settings import OAuthSettings
from engine.errors import InputError
from engine.messages import Frozen
from engine.text import suggest
from engine.urls import Url

HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
HeaderValue = Annotated[str, Field(pattern=r"^[!-~]([ -~]*[!-~])?$")]


class Price(Frozen):
    """US dollars for a million tokens."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached_input: float | None = Field(default=None, ge=0)
    cache_write: float | None = Field(default=None, ge=0)


class ProviderSettings(Frozen):
    model_config = ConfigDict(frozen=True, extra="forbid")

    api: Literal["chat"] = "chat"
    base_url: Url | None = None
    api_key_env: str | None = Field(default=None, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    headers: dict[HeaderName, HeaderValue] = Field(default_factory=dict)
    max_retries: int = Field(default=5, ge=0)
    retry_delay: float = Field(default=1.0, ge=0, le=60)
    oauth: OAuthSettings | None = None
    prices: dict[str, Price] = Field(default_factory=dict)
    """By model name."""


BUILT_IN = {
    "openai": ProviderSettings(base_url="https://api.openai.com/v1", api_key_env="OPENAI_API_KEY"),
    "moonshot": ProviderSettings(
        base_url="https://api.moonshot.ai/v1", api_key_env="MOONSHOT_API_KEY"
    ),
    "deepseek": ProviderSettings(
        base_url="https://api.deepseek.com/v1", api_key_env="DEEPSEEK_API_KEY"
    ),
    "openrouter": ProviderSettings(
        base_url="https://openrouter.ai/api/v1", api_key_env="OPENROUTER_API_KEY"
    ),
    "local": ProviderSettings(),
}


def find_profile(name: str, configured: dict[str, ProviderSettings]) -> ProviderSettings:
    """A table with a built-in provider's name changes only the keys that it sets."""
    base, own = BUILT_IN.get(name), configured.get(name)
    if base and own:
        return base.model_copy(update={key: getattr(own, key) for key in own.model_fields_set})
    if profile := base or own:
        return profile
    raise InputError(f"unknown provider '{name}'. {suggest(name, {*BUILT_IN, *configured})}")
