"""What is written and when, and what happens while writing is impossible."""

import asyncio
import itertools
import random
import sqlite3
from functools import partial

import pytest

from engine import Alert, AssistantMessage, Engine, HistoryError, ToolResult
from engine.history.store import History
from tests.engine.history.support import add_run, sql, write_lock
from tests.support.model_server import Reply, shell
from tests.support.running import items, only_attempt


async def next_alert(events):
    while True:
        for event in await anext(events):
            if isinstance(event, Alert):
                return event


async def launch_and_hold(engine, tasks, model, reply):
    """A run whose first turn has ended, and whose second gets `reply` once the event is set."""
    asked, release = asyncio.Event(), asyncio.Event()

    async def respond(body):
        if model.turns(body) != 1:
            return Reply("Done.") if model.turns(body) else shell("echo 42 | tee answer.txt")
        asked.set()
        await release.wait()
        return reply

    tasks.add()
    model.respond = respond
    run = await engine.launch(tasks.spec(model))
    await asked.wait()
    return run, release


async def assert_nothing_lost(home, run, text):
    async with Engine(home) as other:
        report = await other.report(run.id)
        (attempt,) = report.trials[0].attempts
        assert (report.run.status, attempt.outcome, attempt.turns) == ("finished", "passed", 2)
        assert [each.text for each in await items(other, attempt, AssistantMessage)] == ["", text]


async def test_another_engine_reads_a_turn_as_soon_as_it_ends(engine, home, tasks, model):
    run, release = await launch_and_hold(engine, tasks, model, Reply("Done."))
    async with Engine(home) as other:
        report = await other.report("latest")
        attempt = report.trials[0].latest
        assert (report.run.status, attempt.outcome, attempt.turns) == ("running", "pending", 1)
        (result,) = await items(other, attempt, ToolResult)
        assert "42" in result.text
        release.set()
        assert await engine.wait(run.id) == await other.report(run.id)


async def test_a_lock_raises_an_alert_and_loses_nothing(impatient, engine, path, tasks, model):
    run, release = await launch_and_hold(engine, tasks, model, Reply("Done."))
    with engine.subscribe() as events:
        with write_lock(path):
            release.set()
            assert "database is locked" in (await next_alert(events)).text
        assert await next_alert(events) == Alert("history", None)
    await engine.wait(run.id)
    await assert_nothing_lost(path.parent, run, "Done.")


async def test_a_full_database_raises_an_alert_and_loses_nothing(home, tasks, model, monkeypatch):
    class Limited(sqlite3.Connection):
        pages = 10**6

        def execute(self, *arguments):
            super().execute(f"PRAGMA max_page_count = {self.pages}")
            return super().execute(*arguments)

    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, factory=Limited))
    text = random.Random(0).randbytes(8000).hex()
    async with Engine(home) as engine:
        run, release = await launch_and_hold(engine, tasks, model, Reply(text))
        with engine.subscribe() as events:
            Limited.pages = 1  # SQLite raises this to the present size.
            release.set()
            assert "disk is full" in (await next_alert(events)).text
            Limited.pages = 10**6
            assert await next_alert(events) == Alert("history", None)
        await engine.wait(run.id)
    await assert_nothing_lost(home, run, text)


async def test_a_cancelled_caller_leaves_and_its_write_lands(impatient, history, path, stalls):
    with write_lock(path):
        writing = asyncio.create_task(add_run(history, "r1"))
        await stalls.get()
        writing.cancel()
        await asyncio.wait([writing])
    await add_run(history, "r2")
    assert sql(path, "SELECT id FROM runs ORDER BY rowid") == [("r1",), ("r2",)]


async def test_closing_does_not_wait_for_a_lock_for_ever(impatient, path, stalls):
    history = await History.open(path, stalls.put_nowait)
    with write_lock(path):
        writing = asyncio.create_task(add_run(history, "r1"))
        await stalls.get()
        await history.close()
    assert (await stalls.get()).startswith("Gave up writing")
    with pytest.raises(HistoryError, match="locked"):
        await writing


async def test_a_closing_event_loop_leaves_no_writer_waiting(impatient, history, path, stalls):
    with write_lock(path):
        before = asyncio.all_tasks()
        writing = asyncio.create_task(add_run(history, "r1"))
        await stalls.get()
        for task in asyncio.all_tasks() - before - {writing}:
            task.cancel()
        with pytest.raises(HistoryError, match="stopped while writing"):
            await writing
    await add_run(history, "r2")
    assert sql(path, "SELECT id FROM runs") == [("r2",)]


async def test_a_bad_change_is_undone_whole_and_spares_its_neighbours(history, path):
    (first,) = await add_run(history, "r1")
    good = first.model_copy(update={"outcome": "passed"})
    orphan = first.model_copy(update={"id": "x", "run_id": "absent"})
    before, bad, after = await asyncio.gather(
        add_run(history, "r2"),
        history.save(good, orphan),
        add_run(history, "r3"),
        return_exceptions=True,
    )
    assert [type(each) for each in (before, bad, after)] == [list, HistoryError, list]
    assert sql(path, "SELECT outcome FROM attempts") == [("pending",)] * 3


async def test_stored_size_grows_linearly_with_turns(tmp_path, tasks, model):
    tasks.add()
    noise, sizes = random.Random(0), []
    for turns in (0, 15, 30):
        model.play(*(shell("true", text=noise.randbytes(2000).hex()) for _ in range(turns)))
        async with Engine(tmp_path / str(turns)) as engine:
            assert (await only_attempt(engine, tasks.spec(model))).turns == turns + 1
        sizes.append((engine.home / "history.db").stat().st_size)
    for smaller, larger in itertools.pairwise(sizes):
        assert 2000 < (larger - smaller) / 15 < 6000
