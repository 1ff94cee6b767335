"""Providers as `config.toml` describes them, and the ones that are built in."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, ConfigDict, Field

from engine.errors import InputError
from engine.messages import Frozen
from engine.text import suggest


def check_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise ValueError("should be a URL such as http://127.0.0.1:8080/v1")
    if parts.username or parts.password:
        raise ValueError("should not hold a password, since it is recorded; use api_key_env")
    return url.rstrip("/")


Url = Annotated[str, AfterValidator(check_url)]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
HeaderValue = Annotated[str, Field(pattern=r"^[!-~]([ -~]*[!-~])?$")]


class ProviderSettings(Frozen):
    model_config = ConfigDict(frozen=True, extra="forbid")

    api: Literal["chat"] = "chat"
    base_url: Url | None = None
    api_key_env: str | None = Field(default=None, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    headers: dict[HeaderName, HeaderValue] = Field(default_factory=dict)
    max_retries: int = Field(default=5, ge=0)
    retry_delay: float = Field(default=1.0, ge=0, le=60)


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
