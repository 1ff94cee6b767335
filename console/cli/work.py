"""Commands that run attempts."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from console.cli import question_options as q
from console.cli.options import (
    BaseUrl,
    Globs,
    Headless,
    Json,
    MaxCost,
    Model,
    Reflection,
    RunName,
    Source,
    TimeoutMultiplier,
)

if TYPE_CHECKING:
    from engine import Engine


def demo(reflection: Reflection = None, headless: Headless = False, json: Json = False) -> None:
    """Run small bundled tasks against a scripted model.

    It needs no key, network or container engine.

    \b
    Examples:
      rolldeck demo
      rolldeck demo --headless --no-reflection
    """
    from console.cli import session
    from engine import demo_spec

    async def start(engine: "Engine") -> str:
        spec = demo_spec(
            paced=session.opens_console(headless, json), reflection=reflection is not False
        )
        return (await engine.launch(spec)).id

    raise Exit(session.work(start, headless, json))


def run(
    source: Source,
    agent: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="builtin (default), oracle, nop, opencode, opencode-rlm, codex, claude-code, "
            "or one from config.toml.",
        ),
    ] = None,
    model: Model = None,
    sub_model: Annotated[
        str | None,
        Option(metavar="MODEL", help="The model for sub-calls. Default: --model."),
    ] = None,
    keep_sub_calls: Annotated[bool | None, Option(help="Keep sub-calls in the transcript.")] = None,
    base_url: BaseUrl = None,
    sandbox: Annotated[
        str | None,
        Option(
            metavar="NAME", help="docker, bubblewrap, process or ray. Default: the best that suits."
        ),
    ] = None,
    node_sandbox: Annotated[
        str | None, Option(metavar="NAME", help="For ray's nodes: docker or bubblewrap.")
    ] = None,
    build: Annotated[
        bool, Option("--build", help="Build Dockerfiles even where a task names an image.")
    ] = False,
    network: Annotated[
        str | None,
        Option(metavar="MODE", help="public (default), host or no-network."),
    ] = None,
    pass_env: Annotated[
        list[str] | None,
        Option(metavar="VAR", help="Let tasks read ${VAR} from your environment. May be repeated."),
    ] = None,
    concurrency: Annotated[
        int | None, Option("--concurrency", "-n", metavar="N", help="Attempts at once. Default 4.")
    ] = None,
    repeats: Annotated[
        int | None, Option("--repeats", "-k", metavar="K", help="Trials of each task. Default 1.")
    ] = None,
    task: Globs = None,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="The run's name. Default: the source's.")
    ] = None,
    retries: Annotated[
        int | None, Option(metavar="N", help="Reruns after a transient error. Default 1.")
    ] = None,
    max_turns: Annotated[
        int | None, Option(metavar="N", help="Stop and grade the agent after N turns.")
    ] = None,
    timeout_multiplier: TimeoutMultiplier = None,
    max_cost: MaxCost = None,
    keep: Annotated[
        str | None,
        Option(
            metavar="none|failed|all",
            help="Whose files to keep, to inspect or regrade. Default failed.",
        ),
    ] = None,
    reflection: Reflection = None,
    reflection_model: Annotated[
        str | None, Option(metavar="MODEL", help="The judge. Default: the agent's model.")
    ] = None,
    reflection_language: Annotated[
        str | None, Option(metavar="en|zh", help="The language of checkpoints. Default en.")
    ] = None,
    limit: q.Limit = None,
    question_column: q.QuestionColumn = None,
    answer_column: q.AnswerColumn = None,
    before: q.Before = None,
    after: q.After = None,
    difficulty_column: q.DifficultyColumn = None,
    min_difficulty: q.MinDifficulty = None,
    max_difficulty: q.MaxDifficulty = None,
    subset: q.Subset = None,
    split: q.Split = None,
    math_judge: q.MathJudge = None,
    math_in_sandbox: q.MathInSandbox = None,
    headless: Headless = False,
    json: Json = False,
) -> None:
    """Run tasks with an agent.

    Exits with 0 if every trial has a verdict, 1 if some has none, 2 for bad input, and 130
    if interrupted.

    \b
    Examples:
      rolldeck run ./tasks --agent oracle
      rolldeck run ./tasks --model openai/gpt-5 -n 20 -k 3
      rolldeck run gsm8k.jsonl --model openai/gpt-5 --limit 100
      rolldeck run ./tasks --model local/qwen --base-url http://127.0.0.1:8080/v1
    """
    flags = dict(locals(), tasks=task)
    for not_in_spec in ("task", "headless", "json"):
        del flags[not_in_spec]
    from console.cli import output, session

    async def start(engine: "Engine") -> str:
        return (await engine.launch(engine.settings.spec(**flags), output.progress)).id

    raise Exit(session.work(start, headless, json))


def resume(
    run: RunName, max_cost: MaxCost = None, headless: Headless = False, json: Json = False
) -> None:
    """Run the trials that have no verdict.

    It also continues a live run that is paused.

    \b
    Examples:
      rolldeck resume latest
      rolldeck resume nightly --max-cost 50
    """
    from console.cli import output, session

    async def start(engine: "Engine") -> str:
        report = await engine.report(run)
        run_id = report.run.id
        await engine.resume(run_id, output.progress, max_cost=max_cost)
        if report.tally.graded == report.tally.planned and not report.tally.pending:
            output.progress("Every trial already has a verdict.")
        return run_id

    raise Exit(session.work(start, headless, json))


class Only(StrEnum):
    errors = "errors"
    failed = "failed"


def retry(
    run: RunName,
    only: Annotated[
        Only | None, Option(metavar="errors|failed", help="Retry one kind of trial.")
    ] = None,
    task: Globs = None,
    model: Model = None,
    timeout_multiplier: TimeoutMultiplier = None,
    headless: Headless = False,
    json: Json = False,
) -> None:
    """Give each trial that did not pass another attempt.

    First verdicts keep the score. With another model or timeout, the new verdicts count only in the
    score after reruns.

    \b
    Examples:
      rolldeck retry latest --only errors
      rolldeck retry nightly --task 'regex-*' --timeout-multiplier 2
    """
    from console.cli import output, session

    kinds = {
        Only.errors: {"error"},
        Only.failed: {"failed"},
        None: {"error", "failed", "cancelled"},
    }

    async def start(engine: "Engine") -> str:
        report = await engine.report(run)
        trials = [trial for trial in report.matching(task or ()) if trial.outcome in kinds[only]]
        if not await engine.retry(
            report.run.id,
            trials,
            output.progress,
            model=model,
            timeout_multiplier=timeout_multiplier,
        ):
            output.progress("There is nothing to retry.")
        return report.run.id

    raise Exit(session.work(start, headless, json))


def regrade(
    run: RunName, task: Globs = None, headless: Headless = False, json: Json = False
) -> None:
    """Grade kept files again, with the tests as they are now.

    The agent does not run. Each regrade is a new attempt, and earlier verdicts stay.

    \b
    Example:
      rolldeck regrade latest --task regex-log
    """
    from console.cli import output, session

    async def start(engine: "Engine") -> str:
        report = await engine.report(run)
        if not await engine.regrade(
            report.run.id, report.matching(task) if task else None, output.progress
        ):
            output.progress("No files are kept of this run, so there is nothing to regrade.")
        return report.run.id

    raise Exit(session.work(start, headless, json))
