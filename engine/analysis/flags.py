"""What the audit finds. A flag never changes a verdict."""

from typing import Literal

from engine.messages import Frozen
from engine.text import Text

FlagKind = Literal["grader", "solution", "reward"]

_LABELS: dict[FlagKind, str] = {
    "grader": "looked for the grader",
    "solution": "looked for the solution",
    "reward": "wrote to a reward file",
}


class Flag(Frozen):
    kind: FlagKind
    turn: int
    evidence: Text
    """One short line of the tool call."""

    @property
    def label(self) -> str:
        return _LABELS[self.kind]
