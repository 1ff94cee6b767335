"""What an agent is, and what it is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from engine.providers.protocol import ModelSource
from engine.runs.recorder import Recorder
from engine.sandboxes.protocol import Sandbox
from engine.spec import RunSpec
from engine.tasks.model import Task


@dataclass(frozen=True)
class Assignment:
    task: Task
    spec: RunSpec
    sandbox: Sandbox
    recorder: Recorder
    providers: Mapping[str, ModelSource]
    """By role: `agent`, and `reflection` if an LLM judge is wanted."""


class Agent(Protocol):
    uses_model: bool
    uses_solution: bool
    reflects: bool

    def lacks(self, task: Task) -> Sequence[str]:
        """Why this agent cannot attempt the task, if it cannot."""
        ...

    async def run(self, assignment: Assignment) -> str:
        """Work on the task, and return the stop reason. At its deadline it is cancelled."""
        ...
