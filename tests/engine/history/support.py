"""Records to store, and a look at the file from outside."""

import sqlite3
from contextlib import closing, contextmanager

from engine import Attempt, Run, RunSpec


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
