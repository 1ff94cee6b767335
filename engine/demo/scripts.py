"""What the scripted model says. It only talks: tools and verifiers decide what comes of it."""

from typing import Any

from pydantic import BaseModel

from engine.assets import asset
from engine.tasks import load_tasks
from engine.validation import validate_file


class Call(BaseModel):
    name: str
    arguments: dict[str, Any]


class Turn(BaseModel):
    thinking: str = ""
    text: str = ""
    call: list[Call] = []


class Script(BaseModel):
    turn: list[Turn]
    rerun: list[Turn] = []
    """Played instead, if there is one, from a trial's second attempt on."""


_NO_SCRIPT = Turn(text="I am a scripted model, and I have no script for this task.")


class Playbook:
    def __init__(self) -> None:
        self._by_instruction = {
            task.instruction: validate_file(Script, asset(f"demo/scripts/{task.name}.toml"))
            for task in load_tasks(asset("demo/tasks"))
        }

    def next_turn(self, messages: list[dict[str, Any]], attempt: int) -> Turn:
        instruction = next(each["content"] for each in messages if each["role"] == "user")
        script = self._by_instruction.get(instruction)
        if script is None:
            return _NO_SCRIPT
        turns = script.rerun if attempt > 1 and script.rerun else script.turn
        played = sum(each["role"] == "assistant" for each in messages)
        return turns[min(played, len(turns) - 1)]
