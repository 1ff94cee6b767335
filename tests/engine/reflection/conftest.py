import json
from dataclasses import dataclass

import pytest

from engine import Review
from tests.support.model_server import Reply
from tests.support.running import items, only_attempt


def verdict(decision, reason="because"):
    return Reply(json.dumps({"decision": decision, "reason": reason, "next_action": "do this"}))


@dataclass
class Reflected:
    attempt: object
    reviews: list
    asked: list
    """The judge's requests."""
    checkpoints: list
    """As the agent received them."""

    @property
    def fired(self):
        return [turn for turn, review in enumerate(self.reviews, 1) if review.checkpoint]


@pytest.fixture
def reflect(engine, tasks, model):
    """Plays the agent's replies with reflection on. `judge` answers every question to the judge."""

    async def run(*replies, judge=None, instruction="Fix main.py.", spec=None, **settings):
        tasks.add(files={"instruction.md": instruction})
        left = list(replies)

        def respond(body):
            if "tools" not in body:
                return judge
            return left.pop(0) if left else Reply("Done.")

        model.respond = respond
        reflection = {"llm_judge": judge is not None, **settings}
        attempt = await only_attempt(
            engine, tasks.spec(model, reflection=reflection, **(spec or {}))
        )
        assert model.refusals == []
        last = [each for each in model.requests if "tools" in each][-1]["messages"]
        return Reflected(
            attempt,
            await items(engine, attempt, Review),
            [each for each in model.requests if "tools" not in each],
            [each["content"] for each in last[2:] if each["role"] == "user"],
        )

    return run
