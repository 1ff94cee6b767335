"""Laying out `--help`, so that a long list of commands or flags comes in short sections.

Typer's own sections need Rich, which is slow to load, and the types of its contexts and
formatters are private.
"""

from collections.abc import Mapping
from typing import Any

from typer.core import TyperCommand, TyperGroup

Rows = dict[str, tuple[str, str]]

_COMMANDS = {
    "Run": "demo run resume retry regrade",
    "Step in": "attach steer cancel shell",
    "Results": "runs show stats compare audit search import export",
    "Set up": "tasks auth doctor gc completion",
}
_FLAGS = {
    "Agent": "agent model base_url max_turns",
    "Trials": "task limit repeats concurrency retries timeout_multiplier max_cost name",
    "Sandbox": "sandbox node_sandbox build network pass_env keep",
    "Reflection": "reflection reflection_model reflection_language",
    "CLI agents": "sub_model keep_sub_calls",
    "Question sets": "question_column answer_column before after min_difficulty max_difficulty "
    "difficulty_column subset split math_judge math_in_sandbox",
}
_FEW_FLAGS = 10
_GUESSES = {
    "help": "--help",
    "version": "--version",
    "list": "runs",
    "ls": "runs",
    "history": "runs",
    "login": "auth login",
    "logout": "auth logout",
    "status": "show latest",
    "stop": "cancel RUN",
    "pause": "steer RUN --pause",
    "continue": "steer RUN --continue",
}


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = (each for each in self.params if each.param_type_name == "argument")
        return [*(str(each.metavar) for each in arguments), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        arguments: Rows = {}
        flags: Rows = {}
        for each in self.get_params(ctx):
            name, record = str(each.name), each.get_help_record(ctx)
            if each.param_type_name == "argument":
                arguments[name] = (str(each.metavar), getattr(each, "help", ""))
            elif record:
                flags[name] = (_joined(record[0]), record[1])
        _write(formatter, arguments, {}, "Arguments")
        _write(formatter, flags, _FLAGS if len(flags) > _FEW_FLAGS else {}, "Options")


class Root(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        rows = {name: (name, each.get_short_help_str(200)) for name, each in self.commands.items()}
        _write(formatter, rows, _COMMANDS, "Other commands")

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if meant := _GUESSES.get(args[0]):
            ctx.fail(f"No such command '{args[0]}'. Did you mean 'rolldeck {meant}'?")
        return super().resolve_command(ctx, args)


def _joined(spellings: str) -> str:
    flag, _, opposite = spellings.partition(" / ")
    return f"--[no-]{flag.removeprefix('--')}" if opposite else flag


def _write(formatter: Any, rows: Rows, sections: Mapping[str, str], rest: str) -> None:
    """Rows that no section names come last, under `rest`."""
    left = dict(rows)
    width = max((len(term) for term, _ in rows.values()), default=0)
    for title, names in (*sections.items(), (rest, " ".join(rows))):
        if found := [left.pop(name) for name in names.split() if name in left]:
            with formatter.section(title):
                formatter.write_dl([(term.ljust(width), text) for term, text in found])
