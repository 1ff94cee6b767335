"""Does nothing. A task that it passes has a verifier that is too easy."""

from engine.agents.protocol import Assignment
from engine.messages import UserMessage
from engine.tasks.model import Task


class NopAgent:
    uses_model = False
    uses_solution = False
    reflects = False

    def lacks(self, task: Task) -> list[str]:
        return []

    async def run(self, assignment: Assignment) -> str:
        assignment.recorder.add(UserMessage(text=assignment.task.instruction))
        return "done"
