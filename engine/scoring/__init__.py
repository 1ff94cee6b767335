"""Turning an agent's work into a verdict."""

from engine.scoring.protocol import Scorer
from engine.scoring.verifier import TaskVerifier
from engine.spec import RunSpec
from engine.tasks.model import Task


def scorer_for(task: Task, spec: RunSpec) -> Scorer:
    return TaskVerifier(task, task.verifier_timeout * spec.timeout_multiplier)
