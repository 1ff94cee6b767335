"""The program that runs math-verify. It is never imported, and needs nothing of rolldeck.

It prints `ready VERSION`. Then for each line of JSON on its input it prints `read` once the
reference is parsed, and `match` or `differ`. A check that uses up its processor time ends the
process by SIGPROF, which works inside a long multiplication and with nobody left to kill it.
"""

import contextlib
import json
import logging
import resource
import signal
import sys
from importlib.metadata import version
from typing import Any

from math_verify import LatexExtractionConfig, parse, verify

_MOST_BYTES = 4 << 30


def _parse(text: str) -> Any:
    # By default, when a box cannot be parsed, any number inside it is taken for the answer.
    boxes = [LatexExtractionConfig(boxed_match_priority=0)]
    return parse(f"\\boxed{{{text}}}", boxes, extraction_mode="first_match", parsing_timeout=None)


def _check(reference: str, answer: str, seconds: float) -> None:
    signal.setitimer(signal.ITIMER_PROF, seconds)
    expected = _parse(reference)
    print("read", flush=True)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    same = verify(expected, _parse(answer), timeout_seconds=None)
    signal.setitimer(signal.ITIMER_PROF, 0)
    print("match" if same else "differ", flush=True)


def _main() -> None:
    logging.disable()
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    # The first use loads much more. It also shows a broken install, whose errors are swallowed.
    if not verify(_parse(r"\frac{x^2-1}{2}"), _parse("(x-1)(x+1)/2"), timeout_seconds=None):
        sys.exit("math-verify is installed, but does not work")
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (_MOST_BYTES, _MOST_BYTES))
    print("ready", version("math-verify"), flush=True)
    for line in sys.stdin:
        _check(**json.loads(line))


if __name__ == "__main__":
    _main()
