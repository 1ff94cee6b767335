"""Joining a cluster over ray://, whose head now and then drops a new client."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.support.command import REPOSITORY

# In a process of its own, as the bridge is: Ray must never be imported beside an engine.
BRIDGE = """
import ray
from engine.sandboxes.ray import bridge

faults = [{faults}]

def init(address, **_):
    print("init", flush=True)
    if faults:
        raise faults.pop(0)("dropped")

async def serve(_):
    print("serve")

ray.init, ray.shutdown = init, lambda: print("shutdown", flush=True)
bridge.serve, bridge.Bridge, bridge._knock = serve, object, lambda _: None
bridge.main()
"""


@pytest.mark.skipif(not find_spec("ray"), reason="Ray is not installed")
@pytest.mark.parametrize(
    ("faults", "steps", "said"),
    [
        ("ConnectionAbortedError", "init shutdown init serve", ""),
        ("ConnectionAbortedError, " * 2, "init shutdown init", "did not take the connection"),
        ("ConnectionRefusedError", "init", "no Ray cluster answers"),
    ],
    ids=["dropped once", "dropped twice", "refused"],
)
def test_only_a_dropped_connection_is_tried_again_and_once(monkeypatch, faults, steps, said):
    monkeypatch.setenv("RAY_ADDRESS", "ray://head.invalid:10001")
    argv = [sys.executable, "-c", BRIDGE.format(faults=faults)]
    ran = subprocess.run(argv, capture_output=True, text=True, cwd=REPOSITORY)
    assert (ran.stdout.split(), ran.returncode) == (steps.split(), int(bool(said))), ran.stderr
    assert said in ran.stderr
