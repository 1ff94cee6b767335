"""A run's results must all be of the same tasks, under the same settings."""

import pytest

from engine import Engine, InputError
from tests.support.model_server import Raw, shell
from tests.support.running import run_to_end

PASS_ANYTHING = 'echo 1 > "$LOGS_DIR/verifier/reward.txt"'


async def test_resume_names_the_files_that_changed(engine, tasks):
    folder = tasks.add(test="true", files={"environment/old.txt": "x", "tests/same.txt": "x"})
    tasks.add("untouched", test="true")
    await run_to_end(engine, tasks.spec())
    (folder / "environment/old.txt").rename(folder / "environment/new é.txt")
    (folder / "tests/test.sh").write_text(PASS_ANYTHING)
    with pytest.raises(InputError) as refusal:
        await engine.resume("latest")
    assert str(refusal.value).splitlines()[1:-1] == [
        "  answer: environment/new é.txt was added, environment/old.txt was removed, "
        "tests/test.sh was edited"
    ]
    assert [len(each.attempts) for each in (await engine.report("latest")).trials] == [1, 1]


@pytest.fixture
def configure(home, model):
    def write(lines, url=model.url):
        (home / "config.toml").write_text(f'[providers.acme]\nbase_url = "{url}"\n{lines}')

    return write


BEFORE = """max_tokens = 100
headers = { X-Key = "first-secret" }
extra_body = { temperature = 0.5, tool_choice = "first-secret" }
"""


@pytest.fixture
async def ended_in_error(home, tasks, model, configure):
    tasks.add()
    configure(BEFORE)
    model.play(Raw(400))
    async with Engine(home) as engine:
        spec = tasks.spec(agent="builtin").model_copy(update={"model": "acme/m"})
        report = await run_to_end(engine, spec)
    assert report.tally.error == 1
    assert "first-secret" not in report.run.model_dump_json()
    return report


@pytest.mark.parametrize("command", ["resume", "retry"])
async def test_changed_provider_settings_are_refused_and_shown(
    ended_in_error, home, model, configure, command
):
    after = """reasoning_effort = "low"
        headers = { X-Key = "second-secret", X-Beta = "second-secret" }
        extra_body = { temperature = 1, tool_choice = "second-secret" }"""
    configure(after, url=f"{model.url}/other")
    arguments = [ended_in_error.trials] if command == "retry" else []
    async with Engine(home) as engine:
        with pytest.raises(InputError) as refusal:
            await getattr(engine, command)("latest", *arguments)
        assert await engine.report("latest") == ended_in_error
    lines = [each.removeprefix("  providers.acme.") for each in str(refusal.value).splitlines()]
    assert lines.pop(3).startswith('extra_body.tool_choice: "digest ')
    assert lines[1:-1] == [
        f'base_url: "{model.url}" → "{model.url}/other"',
        "extra_body.temperature: 0.5 → 1",
        'headers.x-beta: not set → "set"',
        "max_tokens: 100 → not set",
        'reasoning_effort: not set → "low"',
    ]
    assert "secret" not in str(refusal.value)
    assert len(model.requests) == 1


async def test_what_cannot_change_a_score_may_change(ended_in_error, home, configure):
    rotated = BEFORE.replace('X-Key = "first', 'X-Key = "second')
    configure(f"{rotated}max_retries = 9\nprices.m = {{ input = 1, output = 2 }}")
    async with Engine(home) as engine:
        await engine.resume("latest")
        assert (await engine.wait("latest")).tally.graded == 1


async def test_tests_edited_in_a_live_run_grade_nothing_until_a_regrade(engine, tasks, model):
    folder = tasks.add()

    def edit_and_answer(body):
        (folder / "tests/test.sh").write_text(PASS_ANYTHING)
        return shell("echo 41 > answer.txt")

    model.respond = edit_and_answer
    report = await run_to_end(engine, tasks.spec(model, repeats=2, concurrency=1, max_turns=1))
    said = "the task changed since this run was launched: tests/test.sh was edited"
    assert [[(a.outcome, a.error.message) for a in t.attempts] for t in report.trials] == [
        [("error", said)]
    ] * 2
    assert len(model.requests) == 1
    await engine.regrade("latest")
    assert [each.outcome for each in (await engine.wait("latest")).trials] == ["passed", "error"]


async def test_a_file_that_no_attempt_reads_may_appear_in_a_live_run(engine, tasks, tmp_path):
    tasks.add(solve=f"touch '{tasks.root}/answer/run.log'; echo 42 > answer.txt")
    report = await run_to_end(engine, tasks.spec(repeats=2, concurrency=1))
    assert report.tally.passed == 2
