"""Following a run without the console: a line when an attempt starts, and one when it ends."""

import asyncio
import contextlib

from console import words
from console.board import Board
from console.cli import output
from console.text import Line, clip, one_line
from engine import Alert, Attempt, AttemptFinished, AttemptStarted, Engine, Event

_HEARTBEAT = 60.0
_BATCH = 0.1


class RunLog:
    """Make it before the run starts, so that no line is missed."""

    def __init__(self, engine: Engine, stack: contextlib.AsyncExitStack) -> None:
        self._engine = engine
        self._events = stack.enter_context(engine.subscribe())

    async def follow(self, run_id: str) -> None:
        """Returns when the run has ended."""
        board = Board(run_id)
        await board.catch_up(self._engine)
        planned = words.plural(len(board.trials), "trial")
        await _write([*output.describe_run(board.run), (planned, "plain")])
        ending = asyncio.ensure_future(self._engine.wait(run_id))
        quiet = 0.0
        while not ending.done():
            await asyncio.wait([ending], timeout=_BATCH)
            events = [each for each in self._events.take() if _is_news(each)]
            quiet = 0.0 if events else quiet + _BATCH
            if events or quiet >= _HEARTBEAT:
                quiet = 0.0
                await board.catch_up(self._engine)
                await _write(*(_lines(events, board) if events else [_heartbeat(board)]))
        await ending
        await board.catch_up(self._engine)
        await _write(*_lines([each for each in self._events.take() if _is_news(each)], board))


async def _write(*lines: Line) -> None:
    # In a thread: a terminal that is paused, or a full pipe, must not stall the run.
    await asyncio.to_thread(output.write, *lines, stderr=True)


def _is_news(event: Event) -> bool:
    return isinstance(event, AttemptStarted | AttemptFinished | Alert)


def _lines(events: list[Event], board: Board) -> list[Line]:
    tally, lines = board.tally, []
    # The board may already count all of this batch, so count back to number each line.
    done = tally.planned - tally.pending - sum(isinstance(e, AttemptFinished) for e in events)
    for event in events:
        done += isinstance(event, AttemptFinished)
        lead = _lead(max(done, 0), tally.planned)
        match event:
            case AttemptStarted():
                lines.append([*lead, ("start  ", "muted"), *_name(event.attempt, board)])
            case AttemptFinished():
                lines.append([*lead, ("finish ", "plain"), *_ending(event.attempt, board)])
            case Alert(text=str(text)):
                lines.append([*lead, (one_line(text), "warn")])
    return lines


def _lead(done: int, planned: int) -> Line:
    return [(f"{words.clock_time(words.now())} [{done:>{len(str(planned))}}/{planned}] ", "muted")]


def _name(attempt: Attempt, board: Board) -> Line:
    name = one_line(words.trial_name(attempt, board.run))
    return [(name, "strong"), (f" attempt={attempt.number} id={attempt.id} ", "muted")]


def _ending(attempt: Attempt, board: Board) -> Line:
    line = _name(attempt, board)
    line.append((attempt.outcome, words.MARKS[attempt.outcome][1]))
    line.append((f" {one_line(words.attempt_facts(attempt, words.now()))}", "plain"))
    if attempt.error:
        line.append((f" error={clip(one_line(words.result(attempt)), 300)}", "warn"))
    return line


def _heartbeat(board: Board) -> Line:
    tally = board.tally
    return [
        *_lead(tally.planned - tally.pending, tally.planned),
        *words.counts(tally, board.running),
    ]
