"""Running the real `rolldeck` command."""

import asyncio
import json
import os
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
ROLLDECK = (sys.executable, "-m", "console")


@dataclass
class Finished:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


@asynccontextmanager
async def started(*arguments, **env):
    process = await asyncio.create_subprocess_exec(
        *ROLLDECK,
        *map(str, arguments),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        cwd=REPOSITORY,
        env=os.environ | env,
    )
    try:
        yield process
    finally:
        if process.returncode is None:
            process.terminate()
            await process.communicate()


async def finish(process):
    stdout, stderr = await process.communicate()
    return Finished(process.returncode, stdout.decode(), stderr.decode())


async def rolldeck(*arguments, **env):
    async with started(*arguments, **env) as process:
        return await finish(process)
