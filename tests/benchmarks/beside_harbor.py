"""The wall time of 20 oracle trials, 4 at a time, beside Harbor.

Both run one small task on Docker with no network, after a trial that warms the build cache.
Harbor's stop grace is 0. rolldeck is at its defaults, and then with `--keep none`. The three
take turns, and each one's median of three rounds counts.

It needs Docker with Compose, a local image with bash named in ROLLDECK_TEST_IMAGE, and for
Harbor a Python of 3.12 or later: this one, or the one named in HARBOR_PYTHON.
"""

import json
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.process_tree import cost_of
from tests.benchmarks.rivals import ROLLDECK, installed
from tests.support.tasks import TaskFolders

HARBOR = "harbor==0.26.0"
TRIALS, AT_ONCE, ROUNDS = 20, 4, 3
COMPOSE = "services:\n  main:\n    network_mode: none\n    stop_grace_period: 0s\n"
CHECK = "#!/bin/bash\ngrep -cx 42 /app/answer.txt > /logs/verifier/reward.txt\n"


def write_task(folder, extra):
    dockerfile = f"FROM {os.environ['ROLLDECK_TEST_IMAGE']}\nWORKDIR /app\n"
    files = {"environment/Dockerfile": dockerfile, **extra}
    solve = "#!/bin/bash\necho 42 > /app/answer.txt\n"
    return TaskFolders(folder).add(test=CHECK, solve=solve, files=files)


def run_rolldeck(folder, trials, *more):
    (folder / "config.toml").write_text('container_engine = "docker"\n')
    options = f"--agent oracle --sandbox docker --network no-network -k {trials} -n {AT_ONCE}"
    argv = [ROLLDECK, "run", write_task(folder / "tasks", {}), *options.split(), *more, "--json"]
    cost = cost_of(argv, env=os.environ | {"ROLLDECK_HOME": str(folder)})
    assert json.loads(cost.output)["counts"]["passed"] == trials
    return cost.wall


def run_rolldeck_keeping_nothing(folder, trials):
    return run_rolldeck(folder, trials, "--keep", "none")


def run_harbor(folder, trials):
    harbor = installed("harbor", HARBOR, python=os.environ.get("HARBOR_PYTHON", sys.executable))
    task = write_task(folder / "tasks", {"environment/docker-compose.yaml": COMPOSE})
    offline = {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    options = f"-a oracle -o jobs -k {trials} -n {AT_ONCE}"
    cost = cost_of(
        [harbor, "run", "-p", task, *options.split()], env=os.environ | offline, cwd=folder
    )
    rewards = [each.read_text() for each in folder.glob("jobs/*/*/verifier/reward.txt")]
    assert rewards == ["1\n"] * trials, rewards
    return cost.wall


def timed(run, trials):
    with tempfile.TemporaryDirectory() as name:
        return run(Path(name), trials)


def main():
    if not (shutil.which("docker") and os.environ.get("ROLLDECK_TEST_IMAGE")):
        raise SystemExit("This needs Docker, and a local image named in ROLLDECK_TEST_IMAGE.")
    runs = {
        "Harbor": run_harbor,
        "rolldeck": run_rolldeck,
        "rolldeck --keep none": run_rolldeck_keeping_nothing,
    }
    for run in runs.values():
        timed(run, 1)
    rounds = [[timed(run, TRIALS) for run in runs.values()] for _ in range(ROUNDS)]
    walls = [statistics.median(own) for own in zip(*rounds, strict=True)]
    for name, wall in zip(runs, walls, strict=True):
        print(f"{name:22}{wall:6.1f} s{walls[0] / wall:6.1f}×")


if __name__ == "__main__":
    main()
