"""Grading with the task's own test script."""

import contextlib
import re
from shlex import quote

from engine.errors import SandboxError, VerifierError
from engine.records import TestResult, Verification
from engine.sandboxes.protocol import ROOT, CommandResult, FileError, Sandbox
from engine.sandboxes.scripts import install_script, script_env
from engine.scoring.protocol import Grade
from engine.scoring.reports import headline_reward, parse_ctrf, parse_rewards
from engine.tasks.model import Task
from engine.text import last_line, shorten

_PROMISES_REPORT = re.compile(r"^[^#\n]*ctrf", re.MULTILINE)
_RUNNER_STARTED = re.compile(r"test session starts|^Ran \d+ tests? in ", re.MULTILINE)
# Importing the agent's own broken code looks like this too, so by itself it is a failure.
_COLLECTION_FAILED = re.compile(r"errors? during collection|ERROR collecting")
_RUNNER_MISSING = re.compile(
    r"^.*(\b(pytest|uvx?|pip3?): (command )?not found|No module named '?pytest).*$", re.MULTILINE
)
_INSTALL_FAILED = re.compile(
    r"^.*(Could not resolve host|Temporary failure (in name resolution|resolving)"
    r"|No matching distribution found|Failed to (fetch|download)|No space left on device).*$",
    re.MULTILINE,
)


class TaskVerifier:
    def __init__(self, task: Task, timeout: float) -> None:
        assert task.tests
        self._script = task.tests
        self._user = task.verifier_user
        self._timeout = timeout
        self._image_has_tests = False

    async def prepare(self, sandbox: Sandbox) -> None:
        probe = await sandbox.run(f"[ -e {quote(sandbox.paths.tests)} ]", timeout=60, user=ROOT)
        self._image_has_tests = probe.ok

    async def score(self, sandbox: Sandbox) -> Grade:
        await self._clear(sandbox)
        command = await install_script(sandbox, self._script, sandbox.paths.tests)
        result = await sandbox.run(
            command, timeout=self._timeout, user=self._user, env=script_env(sandbox, self._script)
        )
        tests = None
        with contextlib.suppress(FileError):  # Per-test detail is not worth a verdict.
            tests = parse_ctrf(await _left(sandbox, "ctrf.json"))
        found = Verification(
            tests=tests or (),
            output=result.output,
            exit_code=result.exit_code,
            seconds=result.seconds,
        )
        try:
            rewards = await _rewards(sandbox)
        except VerifierError as error:
            return Grade(found, fault=self._fault(result, tests) or _with_output(error, result))
        reward = headline_reward(rewards)
        found = found.model_copy(update={"reward": reward, "rewards": rewards})
        if result.timed_out or reward == 0:
            return Grade(found, fault=self._fault(result, tests))
        return Grade(found, passed=reward >= 1)

    async def _clear(self, sandbox: Sandbox) -> None:
        """Remove what the agent left where the grader works."""
        logs = quote(f"{sandbox.paths.logs}/verifier")
        planted = "" if self._image_has_tests else quote(sandbox.paths.tests)
        command = f"rm -rf {logs} {planted} && mkdir -p {logs} && chmod 777 {logs}"
        result = await sandbox.run(command, timeout=120, user=ROOT)
        if not result.ok:
            raise SandboxError(f"cannot prepare for grading: {last_line(result.output)}")

    def _fault(
        self, result: CommandResult, tests: tuple[TestResult, ...] | None
    ) -> VerifierError | None:
        if result.timed_out:
            return VerifierError(f"the tests did not finish in {self._timeout:g}s")
        if tests:
            return None
        if result.out_of_memory:
            return VerifierError("the tests ran out of memory")
        if evidence := _why_never_ran(self._script.text, result.output, tests is not None):
            return VerifierError(f"the tests never ran: {shorten(evidence, 300)}", transient=True)
        return None


def _why_never_ran(script: str, output: str, has_report: bool) -> str | None:
    """Given that no test has a result, the evidence that none was run, if there is any."""
    install = _INSTALL_FAILED.search(output)
    if _COLLECTION_FAILED.search(output):
        return install[0] if install else None
    if has_report:
        return "ctrf.json lists no tests"
    if _RUNNER_STARTED.search(output):
        return None
    if (missing := _RUNNER_MISSING.search(output)) or _PROMISES_REPORT.search(script):
        clue = install or missing
        return clue[0] if clue else f"no ctrf.json was written ({last_line(output)})"
    return None


async def _left(sandbox: Sandbox, name: str) -> bytes | None:
    return await sandbox.read_file(f"{sandbox.paths.logs}/verifier/{name}", user=ROOT)


async def _rewards(sandbox: Sandbox) -> dict[str, float]:
    try:
        as_json = await _left(sandbox, "reward.json")
        return parse_rewards(as_json, await _left(sandbox, "reward.txt"))
    except FileError as error:
        raise VerifierError(str(error)) from error


def _with_output(error: VerifierError, result: CommandResult) -> VerifierError:
    ending = f"exit code {result.exit_code}, {last_line(result.output)}"
    return VerifierError(f"{error} ({ending})")
