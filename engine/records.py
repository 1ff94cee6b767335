"""Runs, trials and attempts, as history stores them and the console draws them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from pydantic import ConfigDict, Field, JsonValue

from engine.analysis.flags import Flag
from engine.errors import ErrorKind
from engine.globs import select_names
from engine.messages import Frozen, Usage
from engine.spec import Positive, RunSpec
from engine.text import Text

Outcome = Literal["passed", "failed", "error", "cancelled", "pending"]
Phase = Literal[
    "queued",
    "placing",
    "building",
    "starting",
    "thinking",
    "waiting",
    "tool",
    "judging",
    "grading",
    "cleanup",
    "ended",
]
Origin = Literal["launch", "auto-retry", "retry", "resume", "regrade"]
RunStatus = Literal["running", "finished", "cancelled", "interrupted", "paused"]
ProviderFacts = dict[str, JsonValue]

VERDICTS: tuple[Outcome, ...] = ("passed", "failed")


class AttemptError(Frozen):
    kind: ErrorKind
    message: Text
    transient: bool = False


class TestResult(Frozen):
    __test__ = False  # Keeps pytest from collecting it in programs that import it.

    name: Text
    status: Text
    seconds: float | None = None
    message: Text = ""


class Verification(Frozen):
    """What grading produced. It is kept even when it gave no verdict."""

    reward: float | None = None
    rewards: dict[Text, float] = Field(default_factory=dict)
    tests: tuple[TestResult, ...] = ()
    output: Text = ""
    exit_code: int | None = None
    seconds: float = 0.0


class Checkpoint(Frozen):
    turn: int
    at: float
    summary: Text


InterventionKind = Literal["message", "kill", "grade", "shell", "pause", "continue", "concurrency"]


class Intervention(Frozen):
    """Something the operator did that may have changed a result."""

    kind: InterventionKind
    at: float
    detail: Text = ""


class Overrides(Frozen):
    """What a retry changed of the run's settings. Its verdict stays out of the headline score."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    model: Text | None = None
    timeout_multiplier: Positive | None = None


class Attempt(Frozen):
    """One execution of a trial. Times are seconds since the epoch."""

    id: str
    run_id: str
    task: Text
    repeat: int
    number: int = 1
    origin: Origin = "launch"
    parent_id: str | None = None
    parent_turn: int | None = None
    overrides: Overrides | None = None
    files_of: str | None = None
    """For a regrade, the attempt whose kept files it grades."""
    task_digest: str | None = None
    """For a regrade, what the task held by then."""
    interventions: tuple[Intervention, ...] = ()
    flags: tuple[Flag, ...] = ()

    phase: Phase = "queued"
    outcome: Outcome = "pending"
    stop_reason: Text | None = None
    error: AttemptError | None = None
    reward: float | None = None
    tests_passed: int = 0
    tests_total: int = 0

    turns: int = 0
    checkpoint_log: tuple[Checkpoint, ...] = ()
    compactions: int = 0
    repeated_calls: int = 0
    """How often the latest tool call occurs among the last ten."""
    tool_calls: dict[Text, int] = Field(default_factory=dict)
    usage: Usage = Usage()
    judge_usage: Usage = Usage()
    judge_seconds: float = 0.0
    sub_calls: int = 0
    sub_usage: Usage = Usage()
    exit_code: int | None = None
    """Of the agent's own program, for agents that are one."""
    waited_seconds: float = 0.0
    """Time spent backing off from the provider, or paused."""

    sandbox_id: str | None = None
    node: Text | None = None
    """The machine that held its sandbox, on a cluster."""
    abandoned: bool = False
    """Its engine died before it had cleaned up."""
    artifacts: Text | None = None
    started_at: float | None = None
    active_at: float | None = None
    deadline: float | None = None
    finished_at: float | None = None

    @property
    def checkpoints(self) -> int:
        return len(self.checkpoint_log)

    @property
    def total_usage(self) -> Usage:
        return self.usage + self.judge_usage + self.sub_usage

    @property
    def running(self) -> bool:
        return self.phase not in ("queued", "ended")

    def duration(self, now: float) -> float:
        if self.started_at is None:
            return 0.0
        return (self.finished_at or now) - self.started_at


class Trial(Frozen):
    """One task at one repeat. Its first attempt is recorded, queued, at launch."""

    task: Text
    repeat: int
    attempts: tuple[Attempt, ...]

    @property
    def latest(self) -> Attempt:
        return self.attempts[-1]

    @property
    def outcome(self) -> Outcome:
        return self.latest.outcome

    @property
    def verdicts(self) -> list[Outcome]:
        return [attempt.outcome for attempt in self.attempts if attempt.outcome in VERDICTS]

    @property
    def counted(self) -> Attempt | None:
        """What the headline score goes by: the first verdict under the run's own settings."""
        return next((a for a in self.attempts if a.outcome in VERDICTS and not a.overrides), None)

    @property
    def tallied_as(self) -> list[str]:
        """The counts of a Tally that it adds one to."""
        names = ["planned", self.outcome]
        if verdicts := self.verdicts:
            names += ["passed_last"] * (verdicts[-1] == "passed")
            if counted := self.counted:
                names += ["graded", "passed_first"] if counted.outcome == "passed" else ["graded"]
        return names

    def with_attempt(self, attempt: Attempt) -> "Trial":
        """This trial with `attempt` added, or put in place of its older record."""
        by_number = {each.number: each for each in (*self.attempts, attempt)}
        attempts = tuple(by_number[number] for number in sorted(by_number))
        return self.model_copy(update={"attempts": attempts})


class Tally(Frozen):
    """Counts of trials. The five outcomes follow each trial's latest attempt."""

    planned: int = 0
    passed: int = 0
    failed: int = 0
    error: int = 0
    cancelled: int = 0
    pending: int = 0
    graded: int = 0
    """Trials with a verdict under the run's own settings."""
    passed_first: int = 0
    passed_last: int = 0

    @classmethod
    def of(cls, trials: Iterable[Trial]) -> "Tally":
        return cls(**Counter(name for trial in trials for name in trial.tallied_as))

    @property
    def first_verdict(self) -> float:
        """The headline score: passes over planned trials, by each trial's first verdict."""
        return self.passed_first / self.planned if self.planned else 0.0

    @property
    def after_reruns(self) -> float:
        return self.passed_last / self.planned if self.planned else 0.0

    @property
    def of_graded(self) -> float | None:
        return self.passed_first / self.graded if self.graded else None


class TaskRef(Frozen):
    """Which task a run used, and what it held at launch."""

    name: Text
    path: Text
    digest: str
    files: dict[Text, str] = Field(default_factory=dict)
    """A short digest of each file of a task folder, to say later which ones changed."""


class Pause(Frozen):
    reason: Literal["login", "quota", "cost", "operator"]
    message: Text
    provider: Text | None = None


class Run(Frozen):
    id: str
    name: Text
    status: RunStatus = "running"
    created_at: float
    finished_at: float | None = None
    spec: RunSpec
    sandbox: str
    """The backend that was chosen, whether or not the spec named one."""
    isolated: bool
    versions: dict[str, Text] = Field(default_factory=dict)
    providers: dict[Text, ProviderFacts] = Field(default_factory=dict)
    """By provider, its settings at launch that can change a score."""
    notices: tuple[Text, ...] = ()
    """What the operator was told at launch."""
    pause: Pause | None = None
    """Why a live run is waiting, or why one with the status `paused` stopped."""
    max_cost: float | None = None
    """The limit in force. It starts as the spec's, and may be raised."""
    imported_from: Text | None = None
    """The path that an imported run was read from. Such a run has no tasks to run again."""
    concurrency: int | None = None
    """Set once the operator has changed it from the spec's."""
    interventions: tuple[Intervention, ...] = ()

    @property
    def at_once(self) -> int:
        return self.concurrency or self.spec.concurrency


class RunSummary(Frozen):
    run: Run
    tally: Tally

    def to_json(self) -> dict[str, Any]:
        """One item of `rolldeck runs --json`."""
        run, tally = self.run, self.tally
        outcomes = {"planned", "passed", "failed", "error", "cancelled", "pending"}
        return {
            "id": run.id,
            "name": run.name,
            "status": run.status,
            "created_at": run.created_at,
            "finished_at": run.finished_at,
            "agent": run.spec.agent,
            "model": run.spec.model,
            "sandbox": run.sandbox,
            "interventions": [each.model_dump() for each in run.interventions],
            "notices": list(run.notices),
            "pause": run.pause and run.pause.model_dump(),
            "counts": tally.model_dump(include=outcomes),
            "score": {
                "first_verdict": tally.first_verdict,
                "after_reruns": tally.after_reruns,
                "of_graded": tally.of_graded,
            },
        }


class RunReport(Frozen):
    """A run with all its trials, in the order they were planned."""

    run: Run
    trials: tuple[Trial, ...]

    @property
    def tally(self) -> Tally:
        return Tally.of(self.trials)

    def matching(self, globs: Sequence[str]) -> list[Trial]:
        """The trials whose task matches any glob, or all if there is none."""
        names = {trial.task for trial in self.trials}
        wanted = select_names(names, globs) if globs else names
        return [trial for trial in self.trials if trial.task in wanted]

    @property
    def usage(self) -> Usage:
        """Of every attempt so far, judges and sub-calls included."""
        attempts = (attempt for trial in self.trials for attempt in trial.attempts)
        return sum((a.total_usage for a in attempts if a.phase != "queued"), Usage())

    def to_json(self) -> dict[str, Any]:
        """What `rolldeck show --json` prints."""
        trials = [
            {
                "task": trial.task,
                "repeat": trial.repeat,
                "outcome": trial.outcome,
                "attempts": [_attempt_json(attempt) for attempt in trial.attempts],
            }
            for trial in self.trials
        ]
        summary = RunSummary(run=self.run, tally=self.tally).to_json()
        return summary | {"usage": self.usage.model_dump(), "trials": trials}


def _attempt_json(attempt: Attempt) -> dict[str, Any]:
    hidden = {
        "run_id",
        "task",
        "repeat",
        "phase",
        "active_at",
        "deadline",
        "parent_turn",
        "repeated_calls",
        "abandoned",
    }
    fields = attempt.model_dump(mode="json", exclude=hidden | {"checkpoint_log"})
    fields["checkpoints"] = attempt.checkpoints
    if attempt.error:
        fields["error"] = {"kind": attempt.error.kind, "message": attempt.error.message}
    return fields
