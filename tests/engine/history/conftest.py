import asyncio

import pytest

from engine.history import database
from engine.history.store import History


@pytest.fixture
def path(home):
    return home / "history.db"


@pytest.fixture
def impatient(monkeypatch):
    """A lock is noticed at once. Ask for it before whatever opens the history."""
    monkeypatch.setattr(database, "_BUSY_SECONDS", 0.01)


@pytest.fixture
def stalls():
    return asyncio.Queue()


@pytest.fixture
async def history(path, stalls):
    opened = await History.open(path, stalls.put_nowait)
    yield opened
    await opened.close()
