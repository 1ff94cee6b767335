"""Reading what a test script leaves behind: reward files and a CTRF report."""

import json
import math
from typing import Any

from engine.errors import VerifierError
from engine.records import TestResult
from engine.text import shorten

_LONGEST_MESSAGE = 4000


def parse_rewards(as_json: bytes | None, as_text: bytes | None) -> dict[str, float]:
    """`reward.json` wins over `reward.txt`."""
    name, data = ("reward.txt", as_text) if as_json is None else ("reward.json", as_json)
    if data is None:
        raise VerifierError("the test script wrote neither reward.txt nor reward.json")
    text = data.decode("utf-8-sig", errors="replace").strip()
    if not text:
        raise VerifierError(f"{name} is empty")
    try:
        values = {"reward": float(text)} if as_json is None else json.loads(text)
        if values and all(isinstance(v, int | float) and math.isfinite(v) for v in values.values()):
            return {key: float(value) for key, value in values.items()}
    except (ValueError, AttributeError, OverflowError, RecursionError):
        pass
    expected = "one finite number" if as_json is None else "a flat object of finite numbers"
    raise VerifierError(f"{name} should hold {expected}, not: {shorten(text, 80)}")


def headline_reward(rewards: dict[str, float]) -> float:
    """The key `reward`. Without it the lowest, so that a pass means every part passed."""
    return rewards.get("reward", min(rewards.values()))


def parse_ctrf(data: bytes | None) -> tuple[TestResult, ...] | None:
    """Per-test results, or None if there is no readable report."""
    if data is None:
        return None
    try:
        report = json.loads(data.decode("utf-8-sig", errors="replace"))["results"]
        # CTRF counts milliseconds, but its pytest plugin writes seconds.
        scale = 1.0 if (report.get("tool") or {}).get("name") == "pytest" else 0.001
        return tuple(_test(each, scale) for each in report["tests"])
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def _test(entry: dict[str, Any], scale: float) -> TestResult:
    duration = entry.get("duration")
    message = "\n".join(str(entry[key]) for key in ("message", "trace") if entry.get(key))
    if len(message) > _LONGEST_MESSAGE:
        message = "…" + message[-_LONGEST_MESSAGE:]
    timed = isinstance(duration, int | float) and math.isfinite(duration)
    return TestResult(
        name=str(entry["name"]),
        status=str(entry["status"]).lower(),
        seconds=entry["duration"] * scale if timed else None,
        message=message,
    )
