"""What a transcript is made of. One model serves every provider, history and the console."""

import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from engine.text import Text


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Usage(Frozen):
    """Token counts. `input_tokens` includes those read from a cache or written to one."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            cache_write_tokens=self.cache_write_tokens + other.cache_write_tokens,
        )


class ToolCall(Frozen):
    id: Text
    name: Text
    arguments: Text
    """JSON as the model wrote it, which may be broken."""

    def parsed(self) -> dict[str, Any] | None:
        """The arguments, or None unless they are a complete JSON object."""
        try:
            value = json.loads(self.arguments)
        except (ValueError, RecursionError):
            return None
        return value if isinstance(value, dict) else None


class Image(Frozen):
    media_type: str
    data: str
    """Base64."""


class SystemMessage(Frozen):
    role: Literal["system"] = "system"
    text: Text


class UserMessage(Frozen):
    role: Literal["user"] = "user"
    text: Text


class AssistantMessage(Frozen):
    role: Literal["assistant"] = "assistant"
    text: Text = ""
    reasoning: Text | None = None
    """None when the provider sent none. Some providers require even an empty one back."""
    tool_calls: tuple[ToolCall, ...] = ()
    replay: dict[str, Any] = Field(default_factory=dict)
    """What the wire format needs to send this message back as it was received."""
    finish: Text = "stop"
    """`stop`, `length`, `interrupted` (by us, mid-stream), or the provider's own word."""
    usage: Usage = Usage()
    seconds: float = 0.0


class ToolResult(Frozen):
    role: Literal["tool"] = "tool"
    call_id: Text
    name: Text
    text: Text
    images: tuple[Image, ...] = ()
    is_error: bool = False
    exit_code: int | None = None
    seconds: float = 0.0


class Note(Frozen):
    """A line of the attempt's log. The model never sees it."""

    role: Literal["note"] = "note"
    level: Literal["info", "warning"] = "info"
    text: Text


Message = SystemMessage | UserMessage | AssistantMessage | ToolResult


class Entry(Frozen):
    """One item of a transcript. Turn 0 is everything before the model's first reply."""

    turn: int
    at: float
    item: Annotated[Message | Note, Field(discriminator="role")]


class Draft(Frozen):
    """What is still arriving: a reply, or a command's output. It is shown, and not stored."""

    reasoning: Text = ""
    text: Text = ""
    tool_calls: tuple[ToolCall, ...] = ()
    output: Text = ""


class Transcript(Frozen):
    entries: tuple[Entry, ...] = ()
    draft: Draft | None = None
