"""The `oauth` table of a provider."""

from pydantic import ConfigDict

from engine.messages import Frozen
from engine.urls import Url


class OAuthSettings(Frozen):
    model_config = ConfigDict(frozen=True, extra="forbid")

    device_url: Url | None = None
    token_url: Url | None = None
    client_id: str | None = None
    scope: str | None = None
