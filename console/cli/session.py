"""One process's life: an engine, the console or a log in front of it, signals, an exit code."""

import asyncio
import contextlib
import os
import signal
import sys
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from console.cli import output
from console.cli.headless import RunLog
from engine import Engine, RunReport

T = TypeVar("T")

EXIT_UNGRADED = 1
EXIT_INTERRUPTED = 130

Start = Callable[[Engine], Awaitable[str]]
"""Sets work going, and returns its run's id."""


def has_terminal() -> bool:
    streams = (sys.stdin, sys.stdout, sys.stderr)
    return all(each and each.isatty() for each in streams) and os.environ.get("TERM") != "dumb"


def opens_console(headless: bool, as_json: bool) -> bool:
    return has_terminal() and not headless and not as_json


def query(ask: Callable[[Engine], Awaitable[T]]) -> T:
    async def main() -> T:
        async with Engine() as engine:
            return await ask(engine)

    return asyncio.run(main())


def browse() -> int:
    return query(lambda engine: _Session(engine).browse())


def work(start: Start, headless: bool, as_json: bool) -> int:
    console = opens_console(headless, as_json)
    report = query(lambda engine: _Session(engine).work(start, console))
    if report is None:
        return EXIT_INTERRUPTED
    if as_json:
        output.print_json(report.to_json())
    else:
        output.print_summary(report)
    tally = report.tally
    if tally.graded == tally.planned:
        return 0
    return EXIT_INTERRUPTED if report.run.status == "interrupted" else EXIT_UNGRADED


class _Session:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._signalled = asyncio.Event()
        loop = asyncio.get_running_loop()
        for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if each != signal.SIGHUP or signal.getsignal(each) != signal.SIG_IGN:  # Under nohup.
                loop.add_signal_handler(each, self._on_signal, each)

    def _on_signal(self, which: signal.Signals) -> None:
        if self._signalled.is_set() and which == signal.SIGINT:
            os._exit(EXIT_INTERRUPTED)
        self._signalled.set()

    async def browse(self) -> int:
        async with contextlib.AsyncExitStack() as stack:
            crashed = await self._console(None, RunLog(self._engine, stack))
        await self._stop()
        return int(crashed)

    async def work(self, start: Start, console: bool) -> RunReport | None:
        """None if it was interrupted before the run began."""
        async with contextlib.AsyncExitStack() as stack:
            log = RunLog(self._engine, stack)
            self._engine.attend(console)
            starting = asyncio.ensure_future(start(self._engine))
            if not await self._until_signal(starting):
                starting.cancel()
                await asyncio.wait([starting])
                return None
            run_id = starting.result()
            for notice in (await self._engine.report(run_id)).run.notices:
                output.warn(notice)
            await (self._console(run_id, log) if console else self._follow(run_id, log))
        await self._stop()
        return await self._engine.wait(run_id)

    async def _console(self, run_id: str | None, log: RunLog) -> bool:
        """Returns whether it crashed. Runs then go on without it."""
        from console.app import RolldeckApp

        self._engine.attend(True)
        app = RolldeckApp(self._engine, run_id)
        showing = asyncio.ensure_future(app.run_async())
        if not await self._until_signal(showing):
            app.exit()
        await asyncio.wait([showing])
        crashed = bool(showing.exception() or app.return_code)
        if crashed:
            self._engine.attend(False)
            log.skip()
            for live in self._engine.live_runs:
                output.warn("The console crashed. The run goes on without it; Ctrl-C stops it.")
                await self._follow(live, log)
        return crashed

    async def _follow(self, run_id: str, log: RunLog) -> None:
        following = asyncio.ensure_future(log.follow(run_id))
        if not await self._until_signal(following):
            await self._stop()
        await following

    async def _stop(self) -> None:
        if self._engine.live_runs:
            self._signalled.set()
            output.progress("Stopping and cleaning up. Ctrl-C again quits at once.")
        await self._engine.interrupt()

    async def _until_signal(self, work: asyncio.Future[Any]) -> bool:
        """Wait for the work, or for a signal. Returns whether the work is done."""
        signalled = asyncio.ensure_future(self._signalled.wait())
        await asyncio.wait([work, signalled], return_when=asyncio.FIRST_COMPLETED)
        signalled.cancel()
        return work.done()
