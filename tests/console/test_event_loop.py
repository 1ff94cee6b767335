"""The command line's event loop, which serves busy sockets in turn."""

import asyncio
import socket
from collections import Counter
from contextlib import contextmanager

from console.cli import event_loop


@contextmanager
def readable_sockets(count):
    pairs = [socket.socketpair() for _ in range(count)]
    for _, writer in pairs:
        writer.send(b"x")
    try:
        yield [reader for reader, _ in pairs]
    finally:
        for pair in pairs:
            for each in pair:
                each.close()


def test_a_round_is_short_and_no_socket_is_left_out():
    async def main(readers):
        served, most = [], 0
        for each in readers:  # Nothing is read, so each is always ready.
            asyncio.get_running_loop().add_reader(each, served.append, each)
        while len(served) < 5 * len(readers):
            before = len(served)
            await asyncio.sleep(0)
            most = max(most, len(served) - before)
        return most, Counter(served)

    with readable_sockets(100) as readers:
        most, turns = event_loop.run(main(readers))
    assert most < 10
    assert {turns[each] for each in readers} <= {5, 6}


def test_a_socket_that_is_replaced_while_it_waits_is_not_taken_for_ready():
    async def main(readers):
        loop, served = asyncio.get_running_loop(), []
        for each in readers:
            loop.add_reader(each, lambda: None)
        await asyncio.sleep(0)
        for each in readers:
            loop.remove_reader(each)
            each.recv(1)
            loop.add_reader(each, served.append, each)
        for _ in readers:
            await asyncio.sleep(0)
        return served

    with readable_sockets(20) as readers:
        assert event_loop.run(main(readers)) == []
