"""Looking into live and kept sandboxes, and regrading, on each backend."""

# ruff: noqa: F811 - fixtures are imported, and then named as arguments.
import asyncio
import os
from pathlib import Path

import pytest

from engine import Engine, InputError
from tests.support.backends import (  # noqa: F401
    ENGINES,
    ISOLATING,
    PROCESS,
    container_engine,
    kind,
    only,
)
from tests.support.model_server import shell
from tests.support.running import output_seen, run_to_end

START = {
    "environment/same.txt": "same\n",
    "environment/a b/old.py": "x = 1\n",
    "environment/gone": "x",
}
WORK = "echo 'x = 2' > 'a b/old.py'; rm gone; echo 41 > answer.txt; ln -s /etc link"
TEST = """#!/bin/sh
echo spoiled >> same.txt
if [ "$(cat answer.txt)" = {} ]; then echo 1; else echo 0; fi > "$LOGS_DIR/verifier/reward.txt"
"""
TOML = "environment.workdir = '/app'"


@pytest.fixture
async def engine(container_engine):
    yield container_engine
    await container_engine.interrupt()
    await container_engine.gc()


async def typed(inspector, keys, until):
    """What a terminal shows after `keys` are typed, up to the text `until`."""
    async with inspector.terminal() as terminal:
        os.set_blocking(terminal.fd, False)
        os.write(terminal.fd, keys.encode())
        seen = b""
        async with asyncio.timeout(60):
            while until.encode() not in seen:
                try:
                    seen += os.read(terminal.fd, 4096)
                except BlockingIOError:
                    await asyncio.sleep(0.01)
            os.write(terminal.fd, b"exit\n")
            await terminal.wait()
    return seen.decode()


async def test_a_live_sandbox_shows_files_changes_processes_and_a_shell(engine, kind, tasks, model):
    tasks.add(toml=TOML + "\nenvironment.env.WORD = 'sesame'", test=TEST.format(42), files=START)
    model.play(shell(f"{WORK}; echo waiting; sleep 4321"))
    run = await engine.launch(kind.spec(tasks, model, keep="none"))
    attempt = await output_seen(engine, run, "waiting")
    async with engine.inspect(attempt.id) as inspector:
        files = await inspector.files(inspector.workdir)
        assert [(Path(f.path).name, f.kind, f.size) for f in files] == [
            ("a b", "folder", 0),
            ("answer.txt", "file", 3),
            ("link", "other", 0),
            ("same.txt", "file", 5),
        ]
        assert await inspector.preview(files[1].path) == b"41\n"
        changes = await inspector.changes()
        assert [(each.path, each.kind) for each in changes] == [
            ("a b/old.py", "changed"),
            ("answer.txt", "added"),
            ("gone", "removed"),
        ]
        assert changes[0].diff.splitlines()[1:] == ["-x = 1", "+x = 2"]
        listed = {each.command for each in (await inspector.activity()).processes}
        assert listed - {"(a command's shell)"} == {"sleep 4321"}
        assert (await engine.attempt(attempt.id)).interventions == ()

        await typed(
            inspector, "[ -t 0 ] && echo 42 > answer.txt && echo open-$WORD\n", "open-sesame"
        )
    await engine.kill_command(attempt.id)
    done = (await engine.wait(run.id)).trials[0].latest
    assert (done.outcome, [each.kind for each in done.interventions]) == (
        "passed",
        ["shell", "kill"],
    )


@only(PROCESS, *ISOLATING)  # Ray has a shorter test of its own: each step here would connect anew.
async def test_kept_files_are_reopened_and_regraded_after_a_restart(
    engine, kind, tasks, model, home
):
    folder = tasks.add(toml=TOML, test=TEST.format(42), files=START)
    model.play(shell(WORK))
    run = (await run_to_end(engine, kind.spec(tasks, model))).run
    asked = len(model.requests)
    (folder / "tests/test.sh").write_text(TEST.format(41))

    async with Engine(home) as restarted:
        first = (await restarted.report(run.id)).trials[0].latest
        async with restarted.inspect(first.id[:8]) as inspector:
            assert await inspector.run("cat same.txt answer.txt; rm answer.txt") == (
                0,
                "same\n41\n",
            )
            assert [each.kind for each in await restarted.gc(dry_run=True)] == ["kept"]
        await restarted.regrade(run.id)
        report = await restarted.wait(run.id)
    (trial,) = report.trials
    assert [(each.origin, each.outcome) for each in trial.attempts] == [
        ("launch", "failed"),
        ("regrade", "passed"),
    ]
    assert (trial.attempts[0], trial.latest.files_of, len(model.requests)) == (
        first,
        first.id,
        asked,
    )
    assert (report.tally.first_verdict, report.tally.after_reruns) == (0, 1)
    assert trial.latest.task_digest != (await engine.tasks(run.id))[0].digest
    with pytest.raises(InputError, match="changed since"):
        await engine.retry(run.id, report.trials)

    (freed,) = await engine.gc()
    assert (freed.run_id, freed.count, freed.bytes > 0) == (run.id, 1, True)
    if kind.program:
        assert first.id not in kind.cli("images")
    with pytest.raises(InputError, match="no files are kept"):
        await engine.regrade(run.id, report.trials)


@only(PROCESS, *ENGINES)
async def test_gc_knows_the_size_of_kept_files(engine, kind, tasks):
    tasks.add(toml=TOML, test=TEST.format(42), solve="head -c 3000000 /dev/urandom > big")
    await run_to_end(engine, kind.spec(tasks))
    (kept,) = await engine.gc(dry_run=True)
    assert 3_000_000 <= kept.bytes < 4_000_000
