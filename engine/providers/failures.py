"""Deciding what a provider's refusal means, and whether asking again can help."""

import json
import math
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from engine.errors import AuthError, Fault, ProviderError
from engine.providers.protocol import ContextOverflow, Unauthorized
from engine.text import shorten

_OVERFLOW = re.compile(
    r"context[_ ](length|size|window)|maximum context|prompt is too long|token limit"
    r"|input is too long|request_too_large",
    re.IGNORECASE,
)
_HOPELESS_TYPES = ("invalid_request_error", "not_found_error", "invalid_prompt")


class Busy(ProviderError):
    """The provider wants fewer requests from everyone, not only from this attempt."""

    def __init__(self, message: str, retry_after: float | None) -> None:
        super().__init__(message, transient=True)
        self.retry_after = retry_after


def http_failure(status: int, headers: Mapping[str, str], body: str) -> Fault:
    message = f"HTTP {status}: {_explanation(body)}"
    if status in (401, 403):
        return Unauthorized(message) if status == 401 else AuthError(message)
    if status == 413 or (status in (400, 422, 500) and _OVERFLOW.search(body)):
        return ContextOverflow(message)
    by_status = status in (408, 409, 429) or status >= 500
    if not {"true": True, "false": False}.get(headers.get("x-should-retry", ""), by_status):
        return ProviderError(message)
    delay = _retry_after(headers)
    if status in (429, 503, 529) or delay is not None:
        return Busy(message, delay)
    return ProviderError(message, transient=True)


def embedded_failure(error: Any) -> Fault:
    """An error that came under HTTP 200, as the body or as an event."""
    body = json.dumps(error)
    fields = error if isinstance(error, dict) else {}
    status = fields.get("code")
    if isinstance(status, int) and 400 <= status < 600:
        return http_failure(status, {}, body)
    message = f"error in the reply: {_explanation(body)}"
    if _OVERFLOW.search(body):
        return ContextOverflow(message)
    if re.search("overloaded|rate_limit", body):
        return Busy(message, None)
    hopeless = fields.get("type") in _HOPELESS_TYPES or status in _HOPELESS_TYPES
    return ProviderError(message, transient=not hopeless)


def _explanation(body: str) -> str:
    try:
        value = json.loads(body)
    except ValueError:
        return shorten(body, 300) or "no explanation"
    for key in ("error", "message"):
        if isinstance(value, dict):
            value = value.get(key) or value
    return shorten(value if isinstance(value, str) else json.dumps(value), 500)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, scale in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        try:
            seconds = float(headers[name]) * scale
        except (KeyError, ValueError):
            continue
        if math.isfinite(seconds):
            return max(seconds, 0.0)
    try:
        return max(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(), 0.0)
    except (KeyError, ValueError):
        return None
