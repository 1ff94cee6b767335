"""Which trials a resume or a regrade takes up, and what a retry changes."""

from collections.abc import Sequence

from engine.errors import InputError
from engine.records import VERDICTS, Overrides, Trial
from engine.reports import RunReport
from engine.sandboxes.kept import KeptFiles
from engine.spec import RunSpec


def unfinished(trial: Trial) -> bool:
    return not trial.counted or trial.outcome == "pending"


def overrides_of(launched: RunSpec, asked: Overrides) -> Overrides | None:
    """What differs from the run's own settings. Asking for the same again is a plain retry."""
    given = asked.model_dump(exclude_none=True)
    changed = {name: value for name, value in given.items() if value != getattr(launched, name)}
    if "model" in changed and not launched.model:
        raise InputError(f"the {launched.agent} agent uses no model")
    return Overrides(**changed) if changed else None


def to_regrade(report: RunReport, trials: Sequence[Trial] | None, kept: KeptFiles) -> list[Trial]:
    asked = {(each.task, each.repeat) for each in (report.trials if trials is None else trials)}
    found = [t for t in report.trials if (t.task, t.repeat) in asked and _regradable(t, kept)]
    if trials and not found:
        raise InputError(f"no files are kept of the last graded attempt of {trials[0].task}")
    return found


def _regradable(trial: Trial, kept: KeptFiles) -> bool:
    """An older attempt's files will not do: their verdict would displace a later one."""
    for attempt in reversed(trial.attempts):
        if kept.find(attempt.files_of or attempt.id):
            return trial.outcome != "pending"
        if attempt.outcome in VERDICTS:
            break
    return False
