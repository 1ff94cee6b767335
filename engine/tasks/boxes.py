"""Finding a final answer in a worked one."""

import re

ANSWER_FILE = "answer.txt"
"""In the workdir. The instruction names it."""

_BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)  # An escaped brace need not have a partner.


def last_box(text: str) -> str | None:
    """What the last box holds: None if there is no box, and nothing if it is never closed."""
    starts = [found.end() for found in _BOX.finditer(text)]
    if not starts:
        return None
    depth = 1
    for found in _BRACE.finditer(text, starts[-1]):
        depth += {"{": 1, "}": -1}.get(found[0], 0)
        if not depth:
            return text[starts[-1] : found.start()]
    return ""
