"""Where tasks come from."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from pydantic_core import to_jsonable_python

from engine.errors import InputError
from engine.globs import select_names
from engine.question_options import HUB, QuestionOptions
from engine.tasks.model import Task
from engine.tasks.questions import SUFFIXES, QuestionFiles, load_dataset
from engine.validation import validate


class TaskSource(Protocol):
    def accepts(self, path: Path) -> bool: ...

    def load(self, path: Path) -> list[Task]:
        """Every task at `path`, in order. Raises InputError for any that is broken."""
        ...


def _sources(options: QuestionOptions) -> list[TaskSource]:
    from engine.tasks.harbor import HarborFolders  # Browsing history does not pay for it.

    return [HarborFolders(), QuestionFiles(options)]


def locate(source: str) -> str:
    """A spelling of `source` that finds it from any folder."""
    if not source.startswith(HUB):
        return str(Path(source).expanduser().resolve())
    path = _path(source.removeprefix(HUB))
    return f"{HUB}{path.resolve()}" if source != HUB and path.exists() else source


def load_tasks(
    source: str | Path, globs: Sequence[str] = (), options: QuestionOptions | None = None
) -> list[Task]:
    """The tasks at `source` that match any of `globs`. This reads the disk, so it blocks."""
    options = options or QuestionOptions()
    try:
        tasks = _read(str(source), options)
    except OSError as error:
        raise InputError(f"{error.filename or source}: {error.strerror}") from error
    for name, count in Counter(task.name for task in tasks).items():
        if count > 1:
            paths = " and ".join(str(task.path) for task in tasks if task.name == name)
            raise InputError(f"{paths} are both named '{name}'; task names must differ")
    return (_select(tasks, globs) if globs else tasks)[: options.limit]


def list_tasks(source: str | Path, globs: Sequence[str] = (), **flags: Any) -> list[dict[str, Any]]:
    """What `rolldeck tasks --json` prints. `flags` are that command's, such as `limit`."""
    options = validate(QuestionOptions, flags, _flag)
    return [
        {
            "name": task.name,
            "path": str(task.path),
            "image": task.environment.image,
            "dockerfile": task.environment.build_context is not None,
            "cpus": task.environment.cpus,
            "memory_mb": task.environment.memory_mb,
            "network": "public" if task.environment.network else "no-network",
            "agent_timeout": task.agent_timeout,
            "verifier_timeout": task.verifier_timeout,
            "solution": bool(task.solution or task.question),
            "question": task.question and task.question.text,
            "answer": task.question and task.question.answer,
            "unsupported": list(task.unsupported),
            "warnings": list(task.warnings),
            "metadata": to_jsonable_python(task.metadata, inf_nan_mode="null"),
        }
        for task in load_tasks(source, globs, options)
    ]


def _flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def _path(source: str) -> Path:
    # Path.expanduser raises for an unknown user.
    return Path(os.path.expanduser(source)).absolute()  # noqa: PTH111


def _read(source: str, options: QuestionOptions) -> list[Task]:
    if source.startswith(HUB):
        return load_dataset(locate(source), options)
    path = _path(source)
    # Path("") is the current folder.
    if not source or "\0" in source or not path.exists():
        raise InputError(f"{source or repr(source)}: no such file or folder")
    reader = next((each for each in _sources(options) if each.accepts(path)), None)
    if reader is None:
        raise InputError(
            f"{source}: expected a task folder, a folder of task folders, "
            f"or a question file ({', '.join(SUFFIXES)}){_advice(path)}"
        )
    given = options.model_dump(exclude_none=True, exclude={"limit"})
    if given and not isinstance(reader, QuestionFiles):
        raise InputError(f"{_flag(next(iter(given)))} is for question sets; {source} is a folder")
    return reader.load(path)


def _advice(path: Path) -> str:
    if (path.parent / "task.toml").exists():
        return f". The task is the folder {path.parent}"
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        return ". Save the sheet as CSV, in UTF-8"
    return ""


def _select(tasks: list[Task], globs: Sequence[str]) -> list[Task]:
    wanted = select_names([task.name for task in tasks], globs)
    return [task for task in tasks if task.name in wanted]
