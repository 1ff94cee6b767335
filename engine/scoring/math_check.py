"""The rule check: what is asked of a math-verify worker, and what its replies mean."""

import json
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from engine.errors import VerifierError
from engine.sandboxes.protocol import Sandbox
from engine.tasks.boxes import last_box
from engine.text import last_line

WORKER = Path(__file__).with_name("math_worker.py")

# As programs print numbers. "2e-1" is left alone: its e may be Euler's.
_EXPONENT = re.compile(r"([-+]?\d+(?:\.\d+)?)(?:E|e(?=\d|[-+]\d\d))([-+]?\d+)")
_SPACED_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(\s\d{3})+(\.\d+)?")
_VULGAR_FRACTION = re.compile("[¼-¾⅐-⅞]")
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}


@dataclass(frozen=True)
class Check:
    result: Literal["match", "differ", "costly"]
    by: str


class Checker(Protocol):
    """Its methods raise VerifierError if math-verify cannot do its work."""

    async def prepare(self, sandbox: Sandbox) -> None: ...

    async def check(self, sandbox: Sandbox, reference: str, answer: str) -> Check: ...


def patience(seconds: float) -> float:
    """Seconds by the clock after which a worker is taken to be stuck, and not merely slow."""
    return 120 + 10 * seconds


def request(reference: str, answer: str, seconds: float) -> str:
    asked = {"reference": _as_latex(reference), "answer": _as_latex(answer), "seconds": seconds}
    return json.dumps(asked) + "\n"


def _as_latex(text: str) -> str:
    """Respell what math-verify would misread."""
    text = text.translate(_FULL_WIDTH)
    if last_box(rf"\boxed{{{text}}}") != text:  # A stray brace would hide what follows it.
        text = re.sub(r"(?<!\\)([{}])", r"\\\1", text)
    if "\\" not in text:  # Numbers on lines of their own would be added up.
        text = ", ".join(line.strip(" ,") for line in text.splitlines() if line.strip())
    text = _VULGAR_FRACTION.sub(_as_fraction, text)
    text = re.sub(r"(?<=[\d)}$])\.\Z", "", text)  # A sentence's full stop.
    if number := _EXPONENT.fullmatch(text):
        return rf"{number[1]} \times 10^{{{number[2].lstrip('+')}}}"
    return "".join(text.split()) if _SPACED_THOUSANDS.fullmatch(text) else text


def _as_fraction(found: re.Match[str]) -> str:
    above, below = unicodedata.normalize("NFKC", found[0]).split("\N{FRACTION SLASH}")
    return rf"\frac{{{above}}}{{{below}}}"


def read_replies(lines: list[str], out_of_time: bool, place: str = "") -> Check:
    """`lines` is all that a worker printed at its start and for one check."""
    output = "\n".join(line for line in lines if line != "read" and not line.startswith("ready "))
    version = next((line.split()[1] for line in lines if line.startswith("ready ")), None)
    if version is None:
        raise VerifierError(f"math-verify cannot start{place}: {last_line(output)}")
    by = f"math-verify {version}{place}"
    if "match" in lines or "differ" in lines:
        return Check("match" if "match" in lines else "differ", by)
    if not out_of_time:
        raise VerifierError(f"math-verify stopped midway{place}: {last_line(output)}")
    if "read" not in lines:
        raise VerifierError("math-verify ran out of time reading the reference answer")
    return Check("costly", by)
