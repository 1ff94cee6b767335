"""How a transcript's entries look. A live attempt and a stored one both come through here."""

import json
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

from console import words
from console.review_lines import review_lines
from console.text import Ink, Line, Span, one_line, paragraph
from engine import (
    AssistantMessage,
    Draft,
    Entry,
    Note,
    Review,
    SystemMessage,
    ToolCall,
    ToolResult,
    UserMessage,
)

_INDENT: Span = ("  ", "plain")
_FOLDED_LINES = 12
_LIVE_CHARACTERS = 8000


@dataclass(frozen=True)
class Layout:
    width: int
    expanded: bool = False
    why: bool = False

    def fold(self, lines: list[Line], keep: int = _FOLDED_LINES) -> list[Line]:
        if self.expanded or len(lines) <= keep + 1:
            return lines
        tail = keep // 3
        hidden: Line = [_INDENT, (f"… {len(lines) - keep:,} more lines (e expands)", "muted")]
        return [*lines[: keep - tail], hidden, *lines[len(lines) - tail :]]

    def block(self, text: str, ink: Ink, lead: Span = _INDENT) -> list[Line]:
        return paragraph(text.strip("\n"), ink, self.width, lead)

    def rule(self, title: str, detail: str = "") -> list[Line]:
        ending = f" {detail}" if detail and len(title + detail) + 6 < self.width else ""
        dashes = "─" * (self.width - len(title) - len(ending) - 1)
        return [[(title, "strong"), (f" {dashes}{ending}", "muted")]]


class TranscriptLines:
    """Lays entries out one by one. A call is held back to stand directly above its result."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.lines: list[Line] = []
        self.checkpoints: dict[int, int] = {}
        """For each turn that drew a checkpoint, the checkpoint's line."""
        self._turn = 0
        self._unanswered: list[ToolCall] = []

    def add(self, entry: Entry) -> None:
        layout, item = self.layout, entry.item
        match item:
            case SystemMessage() if layout.expanded:
                self.lines += [*layout.rule("System"), *layout.block(item.text, "muted"), []]
            case UserMessage(kind="checkpoint" | "compaction"):
                self.lines += layout.block(item.text, "muted") if layout.expanded else []
            case Review():
                if item.checkpoint:
                    self.checkpoints[entry.turn] = len(self.lines)
                self.lines += review_lines(
                    item, layout.width, why=layout.why, expanded=layout.expanded
                )
            case UserMessage():
                self.lines += [*layout.rule("Task"), *layout.fold(_prose(item.text, layout), 24)]
            case AssistantMessage():
                self._add_reply(entry.turn, item)
            case ToolResult():
                self._add_result(item)
            case Note(level="warning"):
                self.lines += layout.block(item.text, "warn", ("! ", "warn"))

    def tail(self, draft: Draft | None) -> list[Line]:
        """What is under way: calls that await their result, or the reply that is arriving."""
        layout = self.layout
        lines = [line for call in self._unanswered[:1] for line in _call(call, layout)]
        if draft is None:
            return lines
        if draft.output:
            lines += layout.block(draft.output[-_LIVE_CHARACTERS:], "muted")[-_FOLDED_LINES:]
        elif draft.reasoning or draft.text or draft.tool_calls:
            lines += [[], *layout.rule(f"Turn {self._turn + 1}")]
            if draft.reasoning.strip():
                lines += _thinking(_recent(draft.reasoning), layout)
            lines += _prose(_recent(draft.text), layout)
            lines += [line for call in draft.tool_calls for line in _call(call, layout)]
            lines[-1] = [*lines[-1], ("▌", "accent")]
        return lines

    def _add_reply(self, turn: int, reply: AssistantMessage) -> None:
        layout, self._turn = self.layout, turn
        tokens = reply.usage.output_tokens
        cost = f"{words.amount(tokens)} tokens · {words.duration(reply.seconds)}" if tokens else ""
        cost += f" · {words.dollars(reply.usage.cost)}" if reply.usage.cost else ""
        self.lines += [[], *layout.rule(f"Turn {turn}", cost)]
        if reply.reasoning and reply.reasoning.strip():
            self.lines += layout.fold(_thinking(reply.reasoning, layout), 6)
        self.lines += _prose(reply.text, layout)
        self._unanswered = list(reply.tool_calls)
        if reply.finish == "interrupted":
            self.lines += [line for call in self._unanswered for line in _call(call, layout)]
            self._unanswered = []
        if reply.finish != "stop":
            self.lines += layout.block(f"reply cut off: {reply.finish}", "warn", ("! ", "warn"))
        elif not reply.text.strip() and not reply.tool_calls:
            self.lines.append([("(empty reply)", "muted")])

    def _add_result(self, result: ToolResult) -> None:
        layout = self.layout
        if self._unanswered:
            self.lines += _call(self._unanswered.pop(0), layout)
        text = result.text.removesuffix(f"[exit code {result.exit_code}]")
        if result.exit_code is None and result.is_error:
            self.lines += layout.fold(layout.block(text, "bad"))
        elif text.strip() and text != "[no output]":
            self.lines += layout.fold(layout.block(text, "muted"))
        if result.exit_code is not None:
            ending: Span = (f"exit {result.exit_code}", "bad" if result.is_error else "good")
            took: Span = (f" · {words.duration(result.seconds)}", "muted")
            self.lines.append([("  ↳ ", "muted"), ending, took])


def _recent(text: str) -> str:
    """Only the end of a long reply is laid out while it streams, as that is redone each frame."""
    if len(text) <= _LIVE_CHARACTERS:
        return text
    return "…" + text[len(text) // _LIVE_CHARACTERS * _LIVE_CHARACTERS - _LIVE_CHARACTERS // 2 :]


def _prose(text: str, layout: Layout) -> list[Line]:
    return layout.block(text, "plain", ("", "plain")) if text.strip() else []


def _thinking(text: str, layout: Layout) -> list[Line]:
    return [[("┊ ", "muted"), line[1]] for line in layout.block(text.strip(), "thought")]


def _call(call: ToolCall, layout: Layout) -> list[Line]:
    given = _arguments(call)
    if call.name == "shell" and "command" in given:
        return layout.fold(layout.block(given["command"], "strong", ("$ ", "accent")))
    known = call.name in ("read", "write", "edit") and "path" in given
    subject = given["path"] if known else ", ".join(f"{k}={v}" for k, v in given.items())
    lead: Span = (f"{one_line(call.name)[:24]} ", "accent")
    lines = layout.fold(layout.block(subject or call.arguments.strip("{}"), "strong", lead))
    changes: list[tuple[str, str, Ink]] = [
        ("old", "-", "bad"),
        ("new", "+", "good"),
        ("content", "+", "good"),
    ]
    for name, sign, ink in changes if known else []:
        if given.get(name):
            body = layout.block(given[name], ink)
            lines += layout.fold([[(f"{sign} ", ink), line[1]] for line in body])
    return lines


def _arguments(call: ToolCall) -> dict[str, str]:
    """As much of the arguments as has arrived."""
    try:
        value: Any = from_json(call.arguments, allow_partial="trailing-strings")
    except ValueError:
        return {}
    if not isinstance(value, dict):
        return {}
    return {k: v if isinstance(v, str) else json.dumps(v) for k, v in value.items()}
