"""Driving an engine from a test."""

import asyncio


async def run_to_end(engine, spec):
    return await engine.wait((await engine.launch(spec)).id)


async def only_attempt(engine, spec):
    (trial,) = (await run_to_end(engine, spec)).trials
    (attempt,) = trial.attempts
    return attempt


async def items(engine, attempt, kind=object):
    """The items of one type in an attempt's transcript."""
    entries = (await engine.transcript(attempt.id)).entries
    return [entry.item for entry in entries if isinstance(entry.item, kind)]


async def until(engine, look):
    """The first true result of `await look()`, which is asked again after each batch of events."""
    with engine.subscribe() as events:
        async with asyncio.timeout(60):
            while not (found := await look()):
                await anext(events)
    return found


async def attempt_where(engine, run, wanted):
    """Wait for an attempt of the run that satisfies `wanted`."""

    async def look():
        trials = (await engine.report(run.id)).trials
        return next((each for t in trials for each in t.attempts if wanted(each)), None)

    return await until(engine, look)


async def output_seen(engine, run, text):
    """Wait until a running command has printed `text`, and return its attempt."""

    async def look():
        for trial in (await engine.report(run.id)).trials:
            draft = (await engine.transcript(trial.latest.id)).draft
            if draft and text in draft.output:
                return trial.latest
        return None

    return await until(engine, look)
