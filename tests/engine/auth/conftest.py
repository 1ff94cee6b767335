import pytest

from tests.engine.auth.support import AuthServer, FakeClock


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
async def server(clock):
    async with AuthServer(clock) as serving:
        yield serving


@pytest.fixture
async def real_time_server():
    async with AuthServer() as serving:
        yield serving
