"""Task names, paths and model text stay text, in shells and in SQL."""

import csv

from engine import AssistantMessage, Engine, ToolResult
from tests.support.command import rolldeck
from tests.support.model_server import Reply
from tests.support.running import items, only_attempt
from tests.support.tasks import TaskFolders

AWKWARD = '-o\'b "é漢" $(echo x) `echo y` $HOME; -- 100%_ [b] *\\'


async def test_awkward_names_survive_every_command(engine, model, tmp_path):
    tasks, file = TaskFolders(tmp_path / AWKWARD), f"{AWKWARD}/{AWKWARD}"
    folder = tasks.add(AWKWARD, files={f"environment/{AWKWARD}.txt": "given"})
    calls = [
        ("write", {"path": file, "content": AWKWARD}),
        ("edit", {"path": file, "old": "$HOME", "new": "$PWD"}),
        ("read", {"path": file}),
    ]
    model.play(Reply(calls=calls), Reply(AWKWARD))
    flags = ("--model", "local/m", "--base-url", model.url, "--sandbox", "process", "--json")
    ran = await rolldeck("run", tasks.root, f"--name={AWKWARD}", *flags)
    (trial,) = ran.json["trials"]
    assert (ran.json["name"], trial["task"], trial["outcome"]) == (AWKWARD, AWKWARD, "failed")
    assert (await rolldeck("show", "--json", "--", AWKWARD)).json == ran.json

    attempt, edited = (
        await engine.attempt(trial["attempts"][0]["id"]),
        AWKWARD.replace("HOME", "PWD"),
    )
    assert (await items(engine, attempt, ToolResult))[-1].text == f"1\t{edited}"
    assert (await items(engine, attempt, AssistantMessage))[-1].text == AWKWARD
    assert {hit.task for hit in await engine.search(AWKWARD)} == {AWKWARD}

    async with engine.inspect(attempt.id) as inspector:
        (found,) = await inspector.files(f"{inspector.workdir}/{AWKWARD}")
        assert found.path == f"{inspector.workdir}/{file}"
        assert (await inspector.preview(found.path)).decode() == edited

    (folder / "tests/test.sh").write_text('echo 1 > "$LOGS_DIR/verifier/reward.txt"')
    await engine.regrade(AWKWARD)
    assert (await engine.wait(AWKWARD)).trials[0].outcome == "passed"

    (out := tmp_path / "out").mkdir()
    for format in ("atif", "harbor", "jsonl", "csv", "markdown"):
        await engine.export(AWKWARD, format, out / f"{AWKWARD}.{format}")
    assert len(list(out.iterdir())) == 5
    with (out / f"{AWKWARD}.csv").open(encoding="utf-8-sig") as table:
        # An apostrophe keeps a spreadsheet from taking what follows for a formula.
        guarded = "'" + AWKWARD.replace(";", ";'")
        assert {row["task"] for row in csv.DictReader(table)} == {guarded}
    async with Engine(tmp_path / f"{AWKWARD} home") as other:
        await other.import_path(out / f"{AWKWARD}.harbor")
        assert [each.task for each in (await other.report("latest")).trials] == [AWKWARD]


async def test_a_changed_file_keeps_its_awkward_name(engine, tasks, model):
    tasks.add()
    model.play(Reply(calls=[("write", {"path": AWKWARD, "content": "new"})]))
    attempt = await only_attempt(engine, tasks.spec(model))
    async with engine.inspect(attempt.id) as inspector:
        (change,) = await inspector.changes()
    assert (change.path, change.diff.splitlines()[-1:]) == (AWKWARD, ["+new"])
