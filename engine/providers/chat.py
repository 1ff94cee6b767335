"""The Chat Completions wire format."""

import re
import secrets
from dataclasses import dataclass, field

from engine.errors import ProviderError
from engine.messages import AssistantMessage, Draft, Message, ToolCall, ToolResult, Usage
from engine.providers.profiles import ProviderSettings
from engine.providers.protocol import Request
from engine.providers.wire import EncodedOnce, Json, dump, with_array

_REASONING_FIELDS = ("reasoning_content", "reasoning")
_THINK_SPAN = re.compile(r"\s*<think>(.*?)(?:</think>\s*|\Z)", re.DOTALL)
_CONTROL_BYTES = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")


class ChatWire:
    path = "/chat/completions"

    def __init__(self, model: str, profile: ProviderSettings) -> None:
        self._model = model
        self._encoded = EncodedOnce(lambda message: dump(_encode(message)))

    def headers(self, secret: str | None) -> dict[str, str]:
        return {"Authorization": f"Bearer {secret}"} if secret else {}

    def body(self, request: Request) -> bytes:
        fields: Json = {"model": self._model, "stream": True}
        fields["stream_options"] = {"include_usage": True}
        if request.tools:
            fields["tools"] = [{"type": "function", "function": vars(t)} for t in request.tools]
        return with_array(fields, "messages", [self._encoded(each) for each in request.messages])

    def reader(self) -> "ChatReader":
        return ChatReader()


def _encode(message: Message) -> Json:
    if isinstance(message, ToolResult):
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
    if isinstance(message, AssistantMessage):
        return _encode_reply(message)
    return {"role": message.role, "content": message.text}


def _encode_reply(message: AssistantMessage) -> Json:
    encoded: Json = {"role": "assistant"}
    text, field_name = message.text, message.replay.get("reasoning_field")
    if field_name == "think":
        text = f"<think>{message.reasoning}</think>\n{text}"
    elif field_name:
        encoded[field_name] = message.reasoning
    if details := message.replay.get("reasoning_details"):
        encoded["reasoning_details"] = details
    # Some providers refuse blank content, and all refuse a message with nothing in it.
    if text.strip() or not message.tool_calls:
        encoded["content"] = text if text.strip() else "(no reply)"
    if message.tool_calls:
        encoded["tool_calls"] = [_encode_call(call) for call in message.tool_calls]
    return encoded


def _encode_call(call: ToolCall) -> Json:
    # Servers parse replayed arguments, so one broken call would fail every later request.
    arguments = call.arguments if call.parsed() is not None else "{}"
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function}


@dataclass
class _PartialCall:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)


class ChatReader:
    def __init__(self) -> None:
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._reasoning_field: str | None = None
        self._details: list[Json] = []
        self._calls: dict[int | str, _PartialCall] = {}
        self._finish: str | None = None
        self._usage = Usage()

    def feed(self, event: Json) -> None:
        choice = (event.get("choices") or [{}])[0]
        self._add(choice.get("delta") or choice.get("message") or {})
        self._finish = choice.get("finish_reason") or self._finish
        if usage := event.get("usage") or choice.get("usage"):
            self._usage = _usage(usage)

    def take_whole(self, body: Json) -> None:
        self.feed(body)

    def _add(self, delta: Json) -> None:
        if text := delta.get("content"):
            self._text.append(text if isinstance(text, str) else _joined_parts(text))
        present = [name for name in _REASONING_FIELDS if isinstance(delta.get(name), str)]
        if present:
            name = max(present, key=lambda each: len(delta[each]))
            self._reasoning.append(delta[name])
            if delta[name] or not self._reasoning_field:
                self._reasoning_field = name
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(detail)
        for call in delta.get("tool_calls") or ():
            self._add_call(call)

    def _add_detail(self, detail: Json) -> None:
        # A streamed block comes in pieces, and its signature is over the whole.
        last = self._details[-1] if self._details else {}
        key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
        same = all(last.get(each) == detail.get(each) for each in ("type", "index"))
        if key and same and not last.get("signature"):
            joined = (last.get(key) or "") + (detail.get(key) or "")
            last.update({name: value for name, value in detail.items() if value}, **{key: joined})
        else:
            self._details.append(dict(detail))

    def _add_call(self, delta: Json) -> None:
        key = delta.get("index")
        if key is None:
            key = delta.get("id") or next(reversed(self._calls), 0)
        call = self._calls.setdefault(key, _PartialCall())
        function = delta.get("function") or {}
        call.id = call.id or delta.get("id") or ""
        call.name = call.name or function.get("name") or ""
        arguments = function.get("arguments") or ""
        call.arguments.append(arguments if isinstance(arguments, str) else dump(arguments).decode())

    def _content(self) -> tuple[str, str, str | None]:
        """The text, the reasoning, and where the reasoning was found."""
        text, reasoning = "".join(self._text), "".join(self._reasoning)
        if not self._reasoning_field and (span := _THINK_SPAN.match(text)):
            return text[span.end() :], span[1], "think"
        return text, reasoning, self._reasoning_field

    def draft(self) -> Draft:
        text, reasoning, _ = self._content()
        calls = tuple(
            ToolCall(id=call.id, name=call.name, arguments="".join(call.arguments))
            for call in self._calls.values()
        )
        return Draft(reasoning=reasoning, text=text, tool_calls=calls)

    def finish(self) -> AssistantMessage:
        if self._finish in (None, "error"):
            raise ProviderError("the reply was cut short", transient=True)
        for call in self._calls.values():
            call.id = call.id or f"call_{secrets.token_hex(6)}"
        text, reasoning, field_name = self._content()
        replay = {"reasoning_field": field_name, "reasoning_details": self._details}
        return AssistantMessage(
            text=text,
            # Kimi can write control bytes here, and then refuse to take them back.
            reasoning=_CONTROL_BYTES.sub("", reasoning) if field_name else None,
            tool_calls=self.draft().tool_calls,
            replay={key: value for key, value in replay.items() if value},
            finish="stop" if self._finish == "tool_calls" else str(self._finish),
            usage=self._usage,
        )


def _joined_parts(parts: list[Json]) -> str:
    return "".join(part.get("text") or "" for part in parts)


def _usage(counts: Json) -> Usage:
    details = counts.get("prompt_tokens_details") or {}
    cached = counts.get("prompt_cache_hit_tokens") or counts.get("cached_tokens")
    return Usage(
        input_tokens=counts.get("prompt_tokens") or 0,
        output_tokens=counts.get("completion_tokens") or 0,
        cached_tokens=details.get("cached_tokens") or cached or 0,
    )
