"""The Responses API, refusing what OpenAI would when nothing is stored."""

import secrets
from itertools import pairwise

from tests.support.model_server import (
    ModelServer,
    named_events,
    pieces,
    require,
    require_call,
    require_data_url,
    require_known,
)

USAGE = {
    "input_tokens": 100,
    "output_tokens": 10,
    "input_tokens_details": {"cached_tokens": 40, "cache_write_tokens": 25},
}
FIELDS = """model input instructions stream store include tools tool_choice max_output_tokens
reasoning prompt_cache_key temperature top_p parallel_tool_calls"""
_DELTA_NAMES = {
    "reasoning": "reasoning_summary_text",
    "message": "output_text",
    "function_call": "function_call_arguments",
}


class ResponsesServer(ModelServer):
    api = "responses"
    path = "/responses"

    def __init__(self):
        super().__init__()
        self._encrypted = set()
        self._reasoning_of_call = {}

    def check(self, body, headers):
        self._check_options(body)
        items, unanswered, replayed = body["input"], [], {None}
        for item, following in zip(items, [*items[1:], {"role": "user"}], strict=True):
            match item.get("type", "message"):
                case "reasoning":
                    self._check_reasoning(item, following)
                    replayed.add(item["encrypted_content"])
                case "function_call":
                    require_known(item, "type call_id name arguments")
                    require_call(item["name"], item["arguments"])
                    needed = self._reasoning_of_call.get(item["call_id"])
                    require(needed in replayed, "a call came without its reasoning item")
                    unanswered.append(item["call_id"])
                case "function_call_output":
                    require(item["call_id"] in unanswered, "an output answers no call")
                    unanswered.remove(item["call_id"])
                    _check_output(item["output"])
                case kind:
                    require(kind == "message" and "id" not in item, "items are not stored")
                    require_known(item, "type role content phase")
        require(not unanswered, "every call must have an output")

    def _check_options(self, body):
        require_known(body, FIELDS)
        require(body.get("model") and body.get("input"), "model and input are required")
        require(body.get("max_output_tokens", 16) >= 16, "max_output_tokens is below 16")
        require(len(body.get("prompt_cache_key", "")) <= 64, "prompt_cache_key is too long")
        if body["model"].startswith("gpt-4"):
            require("reasoning" not in body, "this model takes no effort")
            require("include" not in body, "this model has no encrypted content")
        for tool in body.get("tools", []):
            require("name" in tool, "a tool's name is missing")
            closed = tool["parameters"].get("additionalProperties") is False
            require(closed or not tool.get("strict"), "a strict schema must be closed")

    def _check_reasoning(self, item, following):
        require_known(item, "type id summary content encrypted_content")
        require("summary" in item, "summary is required")
        require(item.get("encrypted_content"), "items are not stored")
        require(item["encrypted_content"] in self._encrypted, "encrypted content is not valid")
        require(_is_reply(following), "reasoning came without its following item")

    def turns(self, body):
        replies = [_is_reply(item) for item in body["input"]]
        return sum(now and not before for before, now in pairwise(replies))

    def _items(self, reply, body):
        """Pairs of an output item and the text that streams into it."""
        secret = None
        if reply.reasoning is not None:
            summary = [{"type": "summary_text", "text": reply.reasoning}] * bool(reply.reasoning)
            if "reasoning.encrypted_content" in body.get("include", []):
                self._encrypted.add(secret := secrets.token_urlsafe(48))
            yield _item("reasoning", summary=summary, encrypted_content=secret), reply.reasoning
        if reply.text:
            content = [{"type": "output_text", "text": reply.text, "annotations": []}]
            phase = "commentary" if reply.calls else "final_answer"
            yield _item("message", role="assistant", content=content, phase=phase), reply.text
        for name, arguments in reply.raw_calls():
            call_id = f"call_{secrets.token_hex(4)}"
            self._reasoning_of_call[call_id] = secret
            yield _item("function_call", call_id=call_id, name=name, arguments=arguments), arguments

    def events(self, reply, body):
        events = [{"type": "response.created", "response": {"status": "in_progress"}}]
        items = list(self._items(reply, body))
        for index, (item, text) in enumerate(items):
            blank = {"summary": [], "content": [], "arguments": "", "encrypted_content": "partial"}
            opening = {key: blank.get(key, value) for key, value in item.items()}
            place = {"output_index": index}
            events.append({"type": "response.output_item.added", **place, "item": opening})
            delta = {"type": f"response.{_DELTA_NAMES[item['type']]}.delta", "item_id": item["id"]}
            events += [delta | place | {"delta": each} for each in pieces(text)]
            events.append({"type": delta["type"].replace(".delta", ".done"), **place})
            events.append({"type": "response.output_item.done", **place, "item": item})
        response = _response(reply, items)
        return named_events(
            [*events, {"type": f"response.{response['status']}", "response": response}]
        )

    def whole(self, reply, body):
        return _response(reply, self._items(reply, body))


def _is_reply(item):
    return item.get("type") in ("reasoning", "function_call") or item.get("role") == "assistant"


def _check_output(output):
    for part in () if isinstance(output, str) else output:
        require(part["type"] in ("input_text", "input_image"), "a part is neither text nor image")
        if part["type"] == "input_image":
            require_data_url(part["image_url"])


def _item(kind, **fields):
    return {"type": kind, "id": f"item_{secrets.token_hex(4)}", "status": "completed", **fields}


def _response(reply, items):
    return {
        "status": "incomplete" if reply.cut_off else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if reply.cut_off else None,
        "error": None,
        "output": [item for item, _ in items],
        "usage": USAGE,
    }
