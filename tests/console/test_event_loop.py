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
        while len(served) < 3 * len(readers):
            before = len(served)
            await asyncio.sleep(0)
            most = max(most, len(served) - before)
        return most, Counter(served)

    with readable_sockets(20) as readers:
        most, turns = event_loop.run(main(readers))
    assert most < 10
    assert {turns[each] for each in readers} <= {3, 4}


def test_a_reader_that_replaces_a_waiting_one_is_neither_called_nor_lost():
    async def main(readers):
        loop, served, begun = asyncio.get_running_loop(), [], asyncio.Event()
        for each in readers:
            loop.add_reader(each, begun.set)
        await begun.wait()
        for each in readers:
            loop.remove_reader(each)
            each.recv(1)
            loop.add_reader(each, served.append, each)
        with readable_sockets(1) as (last,):  # Its turn comes after all of theirs.
            begun.clear()
            loop.add_reader(last, begun.set)
            await begun.wait()
            loop.remove_reader(last)
        return served, all(map(loop.remove_reader, readers))

    with readable_sockets(20) as readers:
        assert event_loop.run(main(readers)) == ([], True)
