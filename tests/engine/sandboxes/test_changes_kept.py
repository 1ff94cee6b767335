"""A container's changes, packed as a cluster's node does it, and put back into a new one."""

import asyncio

import pytest

from engine.sandboxes.ray.archives import apply_changes, pack_changes
from tests.support.backends import BUSYBOX, ENGINES, fresh, only

pytestmark = pytest.mark.asyncio(loop_scope="module")

WORK = """
rm /etc/passwd; mkdir -m 750 /own; cd /own; chown 12:34 .; ln -s no link
echo one > 'back\\n -slash'; ln back* twin
"""
LOOK = "cd /own; stat -c '%a %u:%g' .; readlink link; cat back* twin; [ ! -e /etc/passwd ]"


async def restored(registry, work, look, file):
    async with fresh(registry) as sandbox:
        assert (await sandbox.run(f"set -e; {work}")).ok
        with file.open("w+b") as archive:
            await asyncio.to_thread(pack_changes, sandbox, archive)
    assert file.stat().st_size < 100_000
    async with fresh(registry) as sandbox:
        await apply_changes(sandbox, file)
        result = await sandbox.run(look)
    assert result.ok, result
    return result.output


@only(*ENGINES)
async def test_owners_modes_links_and_removals_are_kept(registry, tmp_path):
    assert await restored(registry, WORK, LOOK, tmp_path / "a") == "750 12:34\nno\none\none\n"


@only(BUSYBOX)
async def test_it_needs_no_gnu_tar_and_takes_any_name(registry, tmp_path):
    work, look = "mkdir /own; echo odd > '/own/a\nb'", "cat /own/a?b"
    assert await restored(registry, work, look, tmp_path / "a") == "odd\n"
