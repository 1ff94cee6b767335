"""Which scorer grades which task."""

from engine.providers.protocol import ModelSource
from engine.runs.recorder import Recorder
from engine.scoring.protocol import Scorer
from engine.scoring.verifier import TaskVerifier
from engine.spec import RunSpec
from engine.tasks.model import Task


class Scoring:
    """Makes a run's scorers, and owns what they share."""

    def __init__(self, spec: RunSpec) -> None:
        self._spec = spec

    def scorer_for(self, task: Task, recorder: Recorder, judge: ModelSource | None) -> Scorer:
        return TaskVerifier(task, task.verifier_timeout * self._spec.timeout_multiplier)

    async def teardown(self) -> None:
        """Called once, when the run ends."""
