"""A run that needs more open files than the shell allows by default."""

import json
import subprocess
import sys


def test_the_soft_limit_is_raised_to_fit_the_run(tasks, tmp_path):
    everyone = tmp_path / "started"
    everyone.mkdir()
    together = f"touch {everyone}/$$; until [ $(ls {everyone} | wc -l) -ge 16 ]; do sleep 0.1; done"
    task = tasks.add(solve=f"{together}; echo 42 > answer.txt", toml="[agent]\ntimeout_sec = 30")
    run = f"-m console run {task} --agent oracle --sandbox process -k 16 -n 16 --retries 0 --json"
    done = subprocess.run(
        ["sh", "-c", f"ulimit -Sn 32; {sys.executable} {run}"], capture_output=True, text=True
    )
    assert json.loads(done.stdout)["counts"]["passed"] == 16, done.stderr
