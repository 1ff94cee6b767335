"""A Chat Completions server that streams 50 tokens a second to each caller, at little cost.

A reply is 150 to 350 tokens and then a shell command. Its length follows from the task and the
turn, so every run of the same tasks is the same work. The model `silent` never answers.
"""

import asyncio
import json
import random
import re
import subprocess
import sys
import time
from contextlib import contextmanager

TOKENS_A_SECOND = 50
_SHIFTS = 4  # Streams take turns, so that their tokens do not all arrive at one instant.
_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"


def _chunk(data):
    event = f"data: {data}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(event), event)


def _delta(delta, finish=None, **more):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return _chunk(json.dumps({"object": "chat.completion.chunk", "choices": [choice], **more}))


_TOKENS = [_delta({"content": f"{word} "}) for word in __doc__.split()]


def _ending(turn, tokens):
    command = f"echo 42 > answer.txt; seq {turn + 5} | tee notes-{turn}.txt"
    function = {"name": "shell", "arguments": json.dumps({"command": command})}
    call = {"index": 0, "id": f"call-{turn}", "type": "function", "function": function}
    usage = {"prompt_tokens": 500 + 300 * turn, "completion_tokens": tokens}
    return (
        _delta({"tool_calls": [call]}, "tool_calls", usage=usage) + _chunk("[DONE]") + b"0\r\n\r\n"
    )


class _Caller(asyncio.Protocol):
    def __init__(self, shift):
        self._shift = shift
        self._received = b""

    def connection_made(self, transport):
        self._transport = transport

    def connection_lost(self, _):
        self._shift.discard(self)

    def data_received(self, data):
        self._received += data
        head, whole, body = self._received.partition(b"\r\n\r\n")
        if whole and len(body) >= int(re.search(rb"(?i)content-length: (\d+)", head)[1]):
            self._received = b""
            self._begin(json.loads(body))

    def _begin(self, request):
        if request["model"] == "silent":
            return
        messages = request["messages"]
        self._turn = sum(each["role"] == "assistant" for each in messages)
        task = next(each["content"] for each in messages if each["role"] == "user")
        self._length = random.Random(f"{task} {self._turn}").randint(150, 350)
        self._began, self._sent = time.monotonic(), 0
        self._transport.write(_HEAD)
        self._shift.add(self)

    def send_what_is_due(self, now):
        due = min(round((now - self._began) * TOKENS_A_SECOND), self._length)
        data = b"".join(_TOKENS[at % len(_TOKENS)] for at in range(self._sent, due))
        self._sent = due
        if due == self._length:
            data += _ending(self._turn, due)
            self._shift.discard(self)
        self._transport.write(data)


async def _serve():
    shifts, step = [set() for _ in range(_SHIFTS)], 1 / TOKENS_A_SECOND / _SHIFTS
    server = await asyncio.get_running_loop().create_server(
        lambda: _Caller(random.choice(shifts)), "127.0.0.1", 0, backlog=1024
    )
    print(server.sockets[0].getsockname()[1], flush=True)
    while True:
        for shift in shifts:
            await asyncio.sleep(step - time.monotonic() % step)
            for caller in list(shift):
                caller.send_what_is_due(time.monotonic())


@contextmanager
def paced_server():
    """Runs it in a process of its own, and gives its base URL."""
    with subprocess.Popen([sys.executable, "-P", __file__], stdout=subprocess.PIPE) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}/v1"
        finally:
            process.kill()


if __name__ == "__main__":
    asyncio.run(_serve())
