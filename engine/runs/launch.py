"""The records that a run or an attempt begins with, and finding tasks again later."""

import platform
import secrets
import time
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

from engine import folders
from engine.errors import InputError
from engine.records import Attempt, Origin, Overrides, Trial
from engine.reports import Run, RunReport, TaskRef
from engine.runs.plan import Plan
from engine.sandboxes.kept import KeptFiles
from engine.spec import RunSpec
from engine.tasks import load_tasks
from engine.tasks.model import Task
from engine.text import shorten


def first_report(plan: Plan) -> RunReport:
    """A new run, with a queued attempt for every trial. Each task runs once before any repeats."""
    spec, asks_questions = plan.spec, any(task.question for task in plan.tasks.values())
    run = Run(
        id=secrets.token_hex(4),
        name=spec.name or Path(spec.source).name,
        created_at=time.time(),
        spec=spec,
        sandbox=plan.backend.name,
        isolated=plan.backend.isolated,
        providers=plan.provider_facts,
        notices=plan.notices,
        max_cost=spec.max_cost,
        versions={
            "rolldeck": version("rolldeck"),
            "python": platform.python_version(),
            "sandbox": plan.backend_version,
            **({"math-verify": version("math-verify")} if asks_questions else {}),
        },
    )
    attempts = (
        Attempt(id=_new_id(), run_id=run.id, task=task, repeat=repeat)
        for repeat in range(1, spec.repeats + 1)
        for task in plan.tasks
    )
    trials = tuple(Trial(task=each.task, repeat=each.repeat, attempts=(each,)) for each in attempts)
    return RunReport(run=run, trials=trials)


def next_attempt(
    trial: Trial, origin: Origin, overrides: Overrides | None, kept: KeptFiles
) -> Attempt:
    """The queued attempt that comes after a trial's latest."""
    parent = trial.latest
    if parent.outcome == "pending" and (
        origin == "resume" or (origin == "retry" and not overrides)
    ):
        return parent
    if parent.outcome == "pending":
        raise InputError(f"{trial.task} has an attempt that has not run yet; resume the run first")
    files_of = None
    if origin == "auto-retry":
        overrides, files_of = parent.overrides, parent.files_of
    elif origin == "regrade":
        source = next((each for each in reversed(trial.attempts) if kept.find(each.id)), None)
        if source is None:
            raise InputError(f"no files are kept of {trial.task}, so it cannot be regraded")
        parent, overrides, files_of = source, source.overrides, source.id
    return Attempt(
        id=_new_id(),
        run_id=parent.run_id,
        task=parent.task,
        repeat=parent.repeat,
        number=trial.latest.number + 1,
        origin=origin,
        parent_id=parent.id,
        parent_turn=parent.turns if files_of else 0,
        overrides=overrides,
        files_of=files_of,
    )


def _new_id() -> str:
    return secrets.token_hex(6)


def references(tasks: Iterable[Task]) -> list[TaskRef]:
    return [reference(task) for task in tasks]


def reference(task: Task) -> TaskRef:
    digest, files = (task.question.digest, {}) if task.question else folders.survey(task.path)
    return TaskRef(name=task.name, path=str(task.path), digest=digest, files=files)


def reload_tasks(recorded: Sequence[TaskRef], spec: RunSpec) -> list[Task]:
    """A run's tasks, as they are now."""
    options = spec.questions.model_copy(update={"limit": None})
    names, paths = {each.name for each in recorded}, dict.fromkeys(each.path for each in recorded)
    found = (task for path in paths for task in load_tasks(path, options=options))
    tasks = [task for task in found if task.name in names]
    if gone := sorted(names - {task.name for task in tasks}):
        raise InputError(
            f"changed since this run was launched, and not found: {shorten(', '.join(gone), 500)}"
        )
    return tasks
