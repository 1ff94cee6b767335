"""The forms that start, import and export runs."""

import os
import shlex
from pathlib import Path

from console.screens.form import Field, Form, Values
from engine import Engine, InputError, Run

_FORMATS = {".csv": "csv", ".jsonl": "jsonl"}
_RUN_FIELDS = (
    ("source", "Tasks", "a task, a folder of tasks, or a question file"),
    ("agent", "Agent", ""),
    ("model", "Model", "PROVIDER/NAME"),
    ("base_url", "Base URL", "only for a server of your own"),
    ("sandbox", "Sandbox", "the best that suits"),
    ("network", "Network", ""),
    ("build", "Build images", "no"),
    ("tasks", "Only tasks", "globs; all if blank"),
    ("concurrency", "At once", ""),
    ("repeats", "Repeats", "1"),
    ("max_cost", "Cost limit", "dollars; none if blank"),
    ("reflection", "Reflection", "on or off"),
    ("name", "Name", "that of the tasks' folder"),
)


def launch_form(engine: Engine) -> Form:
    """Returns the new run. A blank field takes the setting that its hint shows."""
    defaults = engine.settings.model_dump()
    defaults["reflection"] = "on" if engine.settings.reflection.enabled else "off"

    async def launch(values: Values) -> Run:
        _require(values, "source", "say where the tasks are")
        try:
            globs = shlex.split(values.pop("tasks") or "")
        except ValueError as error:
            raise InputError(f"Only tasks: {error}") from None
        return await engine.launch(engine.settings.spec(**values, tasks=globs), form.report)

    fields = [
        Field(name, label, str(defaults.get(name) or hint)) for name, label, hint in _RUN_FIELDS
    ]
    form = Form("Launch a run", "launch", fields, launch)
    return form


def _require(values: Values, name: str, complaint: str) -> str:
    if value := values[name]:
        return value
    raise InputError(complaint)


def _path(values: Values) -> Path:
    # Path.expanduser raises for a name such as ~report.md.
    return Path(os.path.expanduser(_require(values, "path", "give a path")))  # noqa: PTH111


def import_form(engine: Engine) -> Form:
    async def bring_in(values: Values) -> list[str]:
        return [each.report.run.id for each in await engine.import_path(_path(values))]

    hint = "ATIF, Harbor job or trial, results.jsonl, .eval"
    return Form("Import results", "import", [Field("path", "Path", hint)], bring_in)


def export_form(engine: Engine, run_id: str) -> Form:
    async def write_out(values: Values) -> Path:
        path = _path(values)
        await engine.export(run_id, values["format"] or _FORMATS.get(path.suffix, "markdown"), path)
        return path

    fields = [
        Field("path", "Path", "a new file or folder, such as run.md or run.csv"),
        Field("format", "Format", "markdown, csv, jsonl, atif or harbor"),
    ]
    return Form("Export this run", "export", fields, write_out)
