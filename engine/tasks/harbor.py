"""Reading Harbor task folders."""

import re
from pathlib import Path

from engine.errors import InputError
from engine.tasks.harbor_config import EnvironmentTable, TaskFile
from engine.tasks.model import Artifact, Environment, Healthcheck, Hook, Script, Task
from engine.validation import read_text, validate_file

_CANARY = re.compile(r"\s*(#.*canary.*|<!--.*canary.*-->\s*)", re.IGNORECASE)
_COMPOSE_FILES = ("docker-compose.yaml", "docker-compose.yml", "compose.yaml", "compose.yml")


class HarborFolders:
    def accepts(self, path: Path) -> bool:
        return path.is_dir()

    def load(self, path: Path) -> list[Task]:
        tasks, problems = [], []
        for folder in _task_folders(path):
            try:
                tasks.append(_read_task(folder))
            except InputError as error:
                problems.append(str(error))
        if problems:
            raise InputError("\n".join(problems))
        return tasks


def _task_folders(path: Path) -> list[Path]:
    try:
        candidates = [path] if _is_task(path) else sorted(path.iterdir())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if folders := [each for each in candidates if _is_task(each)]:
        return folders
    raise InputError(f"{path}: no task.toml in it, or in any folder directly inside it")


def _is_task(folder: Path) -> bool:
    # Half a task counts, so that it is reported and not silently left out of the score.
    try:
        return (folder / "task.toml").exists() or (folder / "instruction.md").exists()
    except PermissionError:
        return True


def _read_task(folder: Path) -> Task:
    config = validate_file(TaskFile, folder / "task.toml")
    unsupported = _unsupported(folder, config)
    tests = _script(folder / "tests", "test.sh", config.verifier.env)
    if tests is None and not unsupported:
        raise InputError(f"{folder / 'tests' / 'test.sh'}: missing, so the task cannot be graded")
    return Task(
        name=config.task.name if config.task else folder.resolve().name,
        path=folder,
        instruction="" if config.steps else _instruction(folder / "instruction.md"),
        environment=_environment(folder / "environment", config.environment),
        tests=tests,
        solution=_script(folder / "solution", "solve.sh", config.solution.env),
        agent_timeout=config.agent.timeout_sec,
        agent_user=config.agent.user,
        verifier_timeout=config.verifier.timeout_sec,
        verifier_user=config.verifier.user,
        artifacts=tuple(
            Artifact(each.source, each.destination, tuple(each.exclude))
            for each in config.artifacts
        ),
        collect=tuple(
            Hook(each.command, each.timeout_sec, each.user) for each in config.verifier.collect
        ),
        metadata=config.metadata,
        unsupported=unsupported,
    )


def _instruction(path: Path) -> str:
    lines = read_text(path).split("\n")
    while lines and _CANARY.fullmatch(lines[0]):
        del lines[0]
    while lines and not lines[0].strip():
        del lines[0]
    if not lines:
        raise InputError(f"{path}: the instruction is empty")
    return "\n".join(lines).rstrip()


def _script(folder: Path, name: str, env: dict[str, str]) -> Script | None:
    path = folder / name
    if not path.is_file():
        return None
    try:
        text = path.read_bytes().decode(errors="replace")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    return Script(folder, name, text, env)


def _environment(folder: Path, table: EnvironmentTable) -> Environment:
    builds = (folder / "Dockerfile").is_file()
    check = table.healthcheck
    return Environment(
        image=table.docker_image,
        build_context=folder if builds else None,
        files=folder if folder.is_dir() and not builds else None,
        workdir=table.workdir,
        cpus=table.cpus,
        memory_mb=table.memory_mb or table.memory,
        network=table.network == "public",
        env=table.env,
        timeout=table.build_timeout_sec,
        healthcheck=Healthcheck(
            command=check.command,
            interval=check.interval_sec,
            timeout=check.timeout_sec,
            start_period=check.start_period_sec,
            start_interval=check.start_interval_sec,
            retries=check.retries,
        )
        if check
        else None,
    )


def _unsupported(folder: Path, config: TaskFile) -> tuple[str, ...]:
    environment, verifier = config.environment, config.verifier
    phases = (config.agent, verifier)
    modes = {environment.network} | {each.network_mode for each in phases if each.network_mode}
    allowlist = "allowlist" in modes or any(each.allowed_hosts for each in phases)
    services = {each.service for each in config.artifacts} | {c.service for c in verifier.collect}
    needs = {
        "Docker Compose": services - {"main"}
        or any((folder / "environment" / name).exists() for name in _COMPOSE_FILES),
        "multiple steps": config.steps,
        "a separate verifier": verifier.environment or verifier.environment_mode == "separate",
        "GPUs": environment.gpus,
        "a TPU": environment.tpu,
        "a network allowlist": allowlist,
        "a network mode that changes between phases": len(modes) > 1 and not allowlist,
        "Windows": environment.os == "windows",
        "MCP servers": environment.mcp_servers,
        "agent skills": environment.skills_dir,
        "a preloaded trajectory": (folder / "trajectory.json").exists(),
    }
    return tuple(need for need, wanted in needs.items() if wanted)
