"""Finding runs, and counting their trials."""

import itertools

import pytest

from engine import InputError, Tally
from tests.engine.history.support import add_items, add_run, said


@pytest.fixture
async def runs(history):
    await add_run(history, "ab12", name="nightly", at=1)
    await add_run(history, "ab34", name="nightly", at=2)
    await add_run(history, "cd56", name="ab12", at=3)
    await add_run(history, "ef78", name="cd", at=4)


@pytest.mark.parametrize(
    ("reference", "run_id"),
    [
        ("ab34", "ab34"),
        ("ab3", "ab34"),
        ("latest", "ef78"),
        pytest.param("nightly", "ab34", id="the newest of a name"),
        pytest.param("ab12", "ab12", id="an id beats a name"),
        pytest.param("cd", "ef78", id="a name beats a prefix"),
    ],
)
async def test_run_references(runs, engine, reference, run_id):
    assert (await engine.report(reference)).run.id == run_id


@pytest.mark.parametrize("reference", ["zz", "", "%", "b12", "night", "\udce9", "' OR 1 --"])
async def test_a_reference_to_no_run(runs, engine, reference):
    with pytest.raises(InputError, match="no run has the id or name"):
        await engine.report(reference)


async def test_an_ambiguous_prefix(runs, engine):
    with pytest.raises(InputError, match="more than one run starts with 'ab'"):
        await engine.report("ab")


async def test_latest_of_no_runs(engine):
    with pytest.raises(InputError, match="no runs yet"):
        await engine.report("latest")


async def test_runs_are_listed_newest_first(runs, engine):
    assert [each.run.id for each in await engine.runs()] == ["ef78", "cd56", "ab34", "ab12"]


async def test_the_stored_tally_is_the_tally_of_the_trials(history):
    """Every sequence of three outcomes, checked as each attempt is queued, runs and ends."""
    stories = list(itertools.product(["passed", "failed", "error", "cancelled"], repeat=3))
    firsts = await add_run(history, "r1", trials=len(stories))
    for step, phase in itertools.product(range(3), ("queued", "tool", "cleanup", "ended")):
        # In uneven parts, since the whole set is symmetric and errors could cancel out.
        for part in (slice(0, 21), slice(21, None)):
            changes = {"number": step + 1, "phase": phase}
            settled = phase in ("cleanup", "ended")
            attempts = [
                first.model_copy(
                    update=changes
                    | {
                        "id": first.id + "+" * step,
                        "outcome": story[step] if settled else "pending",
                    }
                )
                for first, story in zip(firsts[part], stories[part], strict=True)
            ]
            await history.save(*attempts)
            (summary,) = await history.summaries()
            assert summary.tally == Tally.of((await history.report("r1")).trials)
    assert (summary.tally.graded, summary.tally.passed_first, summary.tally.passed) == (56, 28, 16)


@pytest.mark.parametrize("start", [0, 2, 9, -1, -2, -9])
async def test_a_transcript_starts_where_a_slice_would(history, start):
    first, other = await add_run(history, "r1", trials=2)
    await add_items(history, first, *map(said, "abc"))
    await add_items(history, other, *map(said, "uvwxyz"))
    entries = await history.entries(first.id, start)
    assert "".join(each.item.text for each in entries) == "abc"[start:]


async def test_a_mistyped_name_is_answered_with_the_near_one(history):
    await add_run(history, "r1")
    with pytest.raises(InputError, match="did you mean 'latest'"):
        await history.resolve("lastest")
