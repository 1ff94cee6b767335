"""`rolldeck`, with a timer on its event loop that notes each time the loop is late for it.

    python -m tests.benchmarks.stall_probe NOTES ARGUMENT...

A line of NOTES has the time, the seconds between two beats that were asked for 10 ms apart, and
the CPU seconds that the loop's thread spent between them.
"""

import asyncio
import sys
import time
from pathlib import Path

_BEAT = 0.01


def _beat(notes, last, last_cpu):
    now, cpu = time.time(), time.thread_time()
    if now - last > 2 * _BEAT:
        print(now, now - last, cpu - last_cpu, file=notes, flush=True)
    asyncio.get_running_loop().call_later(_BEAT, _beat, notes, now, cpu)


def longest_stall(notes, start, end):
    """The longest gap between those two times in seconds, and the most CPU time in any one."""
    gaps = [tuple(map(float, line.split())) for line in notes.read_text().splitlines()]
    within = [(gap, cpu) for at, gap, cpu in gaps if start <= at - gap <= end]
    return tuple(map(max, zip((2 * _BEAT, 0), *within, strict=True)))


if __name__ == "__main__":
    from console.cli import main
    from engine import Engine

    async def enter_and_beat(engine, enter=Engine.__aenter__):
        _beat(notes, time.time(), time.thread_time())
        return await enter(engine)

    Engine.__aenter__ = enter_and_beat
    with Path(sys.argv.pop(1)).open("w") as notes:
        main()
