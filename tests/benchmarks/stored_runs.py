"""A large history, made of the standard library's source and written by the real history code."""

import asyncio
import json
import random
import shutil
import sysconfig
import time
from pathlib import Path

from engine import (
    AssistantMessage,
    Attempt,
    Entry,
    Run,
    RunSpec,
    ToolCall,
    ToolResult,
    Usage,
    UserMessage,
)
from engine.history.store import History, WholeAttempt, WholeRun
from tests.benchmarks.pty_console import CACHE

RUNS, ATTEMPTS, MESSAGES = 1_000, 100_000, 1_000_000
LARGE, USUAL, LONG_TURNS = 10_000, 89, 2_000
RARE_WORD = "quokkafish"
"""It is in one message, of the oldest run."""

_USAGE = Usage(input_tokens=9_000, cached_tokens=7_000, output_tokens=300, cost=0.004)


def ended(attempt, chance, at):
    """The attempt as it might have ended: passed, failed or in error, some with a checkpoint."""
    outcome = chance.choices(("passed", "failed", "error"), (50, 45, 5))[0]
    fault = {"kind": "provider", "message": f"HTTP {chance.choice((500, 503))} for {attempt.id}"}
    claim = {"turn": 4, "at": at + chance.random(), "summary": "completion claim"}
    return Attempt(
        **attempt.model_dump(include={"id", "run_id", "task", "repeat"}),
        phase="ended",
        outcome=outcome,
        error=fault if outcome == "error" else None,
        stop_reason="error" if outcome == "error" else "done",
        reward=float(outcome == "passed"),
        tests_passed=3 if outcome == "passed" else chance.randrange(3),
        tests_total=3,
        turns=attempt.turns or 5,
        checkpoint_log=[claim] * (chance.random() < 0.5),
        tool_calls={"shell": 4},
        usage=_USAGE,
        started_at=at,
        finished_at=at + chance.uniform(30, 600),
    )


class _Author:
    def __init__(self):
        files = sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py"))
        own = (each for each in files if "site-packages" not in each.parts)
        texts = (each.read_text(errors="ignore") for each in own)
        self._lines = [line for text in texts for line in text.splitlines() if line.strip()]
        self._chance = random.Random(0)

    def _text(self, most_lines):
        start = self._chance.randrange(len(self._lines))
        return "\n".join(self._lines[start : start + self._chance.randint(1, most_lines)])

    def _entries(self, turns, instruction):
        """Two messages for each turn: the task, then commands and results, then a last word."""
        yield 0, UserMessage(text=instruction)
        for turn in range(1, turns):
            arguments = json.dumps({"command": self._text(2)})
            call = ToolCall(id=f"call-{turn}", name="shell", arguments=arguments)
            yield turn, AssistantMessage(text=self._text(4), tool_calls=(call,), usage=_USAGE)
            yield turn, ToolResult(call_id=call.id, name="shell", text=self._text(30), exit_code=0)
        yield turns, AssistantMessage(text=self._text(4), usage=_USAGE)

    def run(self, number, name, turns):
        """With an attempt for each count of turns."""
        at, repeats = time.time() - 3600 * (RUNS - number), -(-len(turns) // 100)
        run = Run(
            id=self._chance.randbytes(4).hex(),
            name=name,
            status="finished",
            created_at=at,
            finished_at=at + 3000,
            spec=RunSpec(source="tasks", model="acme/large", repeats=repeats),
            sandbox="docker",
            isolated=True,
        )
        attempts = []
        for index, count in enumerate(turns):
            place = {"task": f"task-{index % 100:03}", "repeat": index // 100 + 1, "turns": count}
            queued = Attempt(id=self._chance.randbytes(6).hex(), run_id=run.id, **place)
            said = self._entries(count, self._text(8) if number or index else RARE_WORD)
            entries = tuple(Entry(turn=turn, at=at, item=item) for turn, item in said)
            attempts.append(WholeAttempt(ended(queued, self._chance, at), entries))
        return WholeRun(run, attempts)


def _plan():
    """Each run's name, and the turns of each of its attempts. The newest are the measured ones."""
    measured = {"long": [LONG_TURNS], "large": [5] * LARGE, "usual": [5] * USUAL}
    others = RUNS - len(measured)
    each, more = divmod(ATTEMPTS - sum(map(len, measured.values())), others)
    return {f"nightly-{n}": [5] * (each + (n < more)) for n in range(others)} | measured


async def _write(home):
    history, author, messages = await History.open(home / "history.db", print), _Author(), 0
    writing = asyncio.sleep(0)
    try:
        for number, (name, turns) in enumerate(_plan().items()):
            whole = await asyncio.to_thread(author.run, number, name, turns)
            messages += sum(len(each.entries) for each in whole.attempts)
            await writing
            writing = asyncio.ensure_future(history.add_whole([whole]))
        await writing
    finally:
        await history.close()
    assert messages >= MESSAGES


def large_home():
    """A ROLLDECK_HOME that holds it. It is written once, and kept in the temporary folder."""
    home, unfinished = CACHE / "history", CACHE / "history-unfinished"
    if not home.exists():
        print(f"  Writing {home}. It takes some minutes, once.", flush=True)
        shutil.rmtree(unfinished, ignore_errors=True)
        asyncio.run(_write(unfinished))
        unfinished.rename(home)
    return home
