"""Records to store, and a look at the file from outside."""

import json
import sqlite3
from contextlib import closing, contextmanager

from engine import AssistantMessage, Attempt, Entry, Run, RunSpec, ToolCall, UserMessage


async def add_run(history, run_id, *, name="nightly", at=0.0, trials=1):
    spec = RunSpec(source="tasks")
    run = Run(id=run_id, name=name, created_at=at, spec=spec, sandbox="process", isolated=False)
    firsts = [Attempt(id=f"{run_id}-{n}", run_id=run_id, task="t", repeat=n) for n in range(trials)]
    await history.add_run(run.model_copy(update={"status": "finished"}), [], firsts)
    return firsts


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(statement).fetchall()


@contextmanager
def write_lock(path):
    with closing(sqlite3.connect(path, isolation_level=None, timeout=30)) as db:
        db.execute("BEGIN IMMEDIATE")
        yield


def said(text):
    return UserMessage(text=text)


def ran(command):
    call = ToolCall(id="c", name="shell", arguments=json.dumps({"command": command}))
    return AssistantMessage(tool_calls=(call,))


async def add_items(history, attempt, *items):
    """Each item is a turn of its own."""
    entries = [Entry(turn=turn, at=0.0, item=item) for turn, item in enumerate(items)]
    await history.save_progress(attempt, 0, entries)
