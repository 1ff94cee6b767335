"""The records that a run begins with, and finding its tasks again later."""

import platform
import secrets
import time
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

from engine import folders
from engine.errors import InputError
from engine.records import Attempt, Run, RunReport, TaskRef, Trial
from engine.runs.plan import Plan
from engine.runs.scheduler import new_attempt_id
from engine.spec import RunSpec
from engine.tasks import load_tasks
from engine.tasks.model import Task
from engine.text import shorten


def first_report(plan: Plan) -> RunReport:
    """A new run, with a queued attempt for every trial. Each task runs once before any repeats."""
    spec = plan.spec
    run = Run(
        id=secrets.token_hex(4),
        name=spec.name or Path(spec.source).name,
        created_at=time.time(),
        spec=spec,
        sandbox=plan.backend.name,
        isolated=plan.backend.isolated,
        notices=plan.notices,
        max_cost=spec.max_cost,
        versions={
            "rolldeck": version("rolldeck"),
            "python": platform.python_version(),
            "sandbox": plan.backend_version,
        },
    )
    attempts = (
        Attempt(id=new_attempt_id(), run_id=run.id, task=task, repeat=repeat)
        for repeat in range(1, spec.repeats + 1)
        for task in plan.tasks
    )
    trials = tuple(Trial(task=each.task, repeat=each.repeat, attempts=(each,)) for each in attempts)
    return RunReport(run=run, trials=trials)


def references(tasks: Iterable[Task]) -> list[TaskRef]:
    return [TaskRef(name=t.name, path=str(t.path), digest=_digest(t)) for t in tasks]


def _digest(task: Task) -> str:
    return task.question.digest if task.question else folders.digest(task.path)


def reload_tasks(recorded: Sequence[TaskRef], spec: RunSpec) -> list[Task]:
    """A run's tasks, provided that they are still what it was launched with."""
    options = spec.questions.model_copy(update={"limit": None})
    names, paths = {each.name for each in recorded}, dict.fromkeys(each.path for each in recorded)
    found = (task for path in paths for task in load_tasks(path, options=options))
    tasks = [task for task in found if task.name in names]
    if changed := sorted(each.name for each in set(recorded) - set(references(tasks))):
        raise InputError(
            f"changed since this run was launched: {shorten(', '.join(changed), 500)}. "
            "Their results would not be comparable; restore them, or start a new run"
        )
    return tasks
