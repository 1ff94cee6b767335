"""The built-in agent, through a real engine, sandbox and HTTP server."""

import asyncio

import pytest

from engine import AssistantMessage, ToolResult
from tests.support.model_server import Reply, shell
from tests.support.running import items, only_attempt, until


async def results_of(engine, tasks, model, *calls, files=None):
    tasks.add(files={f"environment/{name}": content for name, content in (files or {}).items()})
    model.play(Reply(calls=list(calls)))
    attempt = await only_attempt(engine, tasks.spec(model))
    assert model.refusals == []
    return await items(engine, attempt, ToolResult)


async def test_it_solves_a_task_and_counts_its_work(engine, tasks, model):
    tasks.add()
    model.play(shell("ls"), Reply(calls=[("write", {"path": "answer.txt", "content": "42"})]))
    attempt = await only_attempt(engine, tasks.spec(model))
    assert (attempt.outcome, attempt.stop_reason, attempt.turns) == ("passed", "done", 3)
    assert attempt.tool_calls == {"shell": 1, "write": 1}
    assert (attempt.usage.input_tokens, attempt.usage.cached_tokens) == (300, 120)


@pytest.mark.parametrize(("sent", "replayed"), [("plan", "plan"), ("", ""), ("a\0b\n", "ab\n")])
async def test_reasoning_goes_back_with_its_turn(engine, tasks, model, sent, replayed):
    tasks.add()
    model.play(shell("true", reasoning=sent))
    await only_attempt(engine, tasks.spec(model))
    assert model.requests[1]["messages"][2]["reasoning_content"] == replayed
    assert model.refusals == []


async def test_tokens_are_visible_before_the_reply_ends(engine, tasks, model):
    tasks.add()
    hold = asyncio.Event()
    model.play(Reply("Half way there", reasoning="Let me think", hold=hold))
    run = await engine.launch(tasks.spec(model))
    attempt = (await engine.report(run.id)).trials[0].latest

    async def whole_draft():
        draft = (await engine.transcript(attempt.id)).draft
        return draft if draft and draft.text == "Half way there" else None

    assert (await until(engine, whole_draft)).reasoning == "Let me think"
    assert await items(engine, attempt, AssistantMessage) == []
    hold.set()
    await engine.wait(run.id)
    assert (await engine.transcript(attempt.id)).draft is None
    assert [each.text for each in await items(engine, attempt, AssistantMessage)] == [
        "Half way there"
    ]


@pytest.mark.parametrize("cut_off", [True, False])
async def test_a_half_received_call_is_never_run(engine, tasks, model, cut_off):
    tasks.add()
    model.play(Reply(calls=[("shell", '{"command": "echo 42 > answer.txt')], cut_off=cut_off))
    attempt = await only_attempt(engine, tasks.spec(model))
    (result,) = await items(engine, attempt, ToolResult)
    assert (attempt.outcome, model.refusals) == ("failed", [])
    assert "not run" in result.text


async def test_max_turns_stops_the_agent_and_grades_it(engine, tasks, model):
    tasks.add()
    model.respond = lambda _: shell("echo 42 > answer.txt")
    attempt = await only_attempt(engine, tasks.spec(model, max_turns=2))
    assert (attempt.outcome, attempt.stop_reason, attempt.turns) == ("passed", "max_turns", 2)


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (("shell", {"command": "echo out; echo err >&2; exit 3"}), "out\nerr\n[exit code 3]"),
        (("shell", {"command": "echo so far; sleep 60", "timeout": 0.5}), "after 0.5s"),
        (("shell", {"command": "a\0b"}), "NUL"),
        (("shell", {"cmd": "ls"}), "command: Field required"),
        (("shell", "[1]"), "not a complete JSON object"),
        (("browse", {}), "there is no tool 'browse'"),
        (("read", {"path": "absent"}), "absent does not exist"),
        (("read", {"path": "."}), "not a regular file"),
        (("read", {"path": "blob"}), "is binary"),
        (("read", {"path": "twice", "offset": 9}), "only 2 lines"),
        (("write", {"path": "twice/inside", "content": ""}), "cannot write"),
        (("edit", {"path": "twice", "old": "y", "new": "z"}), "is not in twice"),
        (("edit", {"path": "twice", "old": "x", "new": "z"}), "occurs 2 times"),
    ],
)
async def test_a_call_that_fails_is_explained_to_the_model(engine, tasks, model, call, said):
    files = {"twice": "x\nx\n", "blob": b"\0\1"}
    (result,) = await results_of(engine, tasks, model, call, files=files)
    assert result.is_error
    assert said in result.text
    assert model.requests[1]["messages"][-1]["content"] == result.text


async def test_edit_changes_nothing_but_the_match(engine, tasks, model):
    edit = ("edit", {"path": "f", "old": "a\nb", "new": "c\nd"})
    show = ("shell", {"command": "od -An -tx1 f"})
    _, shown = await results_of(engine, tasks, model, edit, show, files={"f": b"\xe9\r\na\r\nb"})
    assert bytes.fromhex(shown.text) == b"\xe9\r\nc\r\nd"


async def test_read_pages_through_a_file(engine, tasks, model):
    call = ("read", {"path": "f", "offset": 2, "limit": 2})
    (page,) = await results_of(engine, tasks, model, call, files={"f": "a\nb\nc\nd\n"})
    assert page.text == "2\tb\n3\tc\n[4 lines in all; go on with offset=4]"


async def test_long_output_keeps_both_ends(engine, tasks, model):
    (result,) = await results_of(engine, tasks, model, ("shell", {"command": "seq 1000000"}))
    assert result.text.startswith("1\n2\n")
    assert result.text.endswith("999999\n1000000")
    assert "bytes cut" in result.text
    assert len(result.text) < 33_000


async def test_a_lone_surrogate_does_not_break_the_attempt(engine, tasks, model):
    tasks.add()
    model.play(Reply("a\ud83db", calls=[("write", {"path": "f", "content": "\udc00"})]))
    attempt = await only_attempt(engine, tasks.spec(model))
    assert attempt.outcome == "failed"
    assert (await items(engine, attempt, AssistantMessage))[0].text == "a\ufffdb"
