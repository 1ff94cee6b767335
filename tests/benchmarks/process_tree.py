"""What a command costs, with everything that it starts. Linux only."""

import contextlib
import ctypes
import json
import os
import resource
import subprocess
import sys
import threading
import time
from dataclasses import dataclass

import psutil

_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    own_cpu: float
    """Of the first process alone."""
    memory: int
    """Bytes: the peak of the tree's proportional set size, or of one process's resident size."""
    output: str


def cost_of(argv, *, env=None, cwd=None):
    """Raises if the command fails. A process in between adopts its orphans, to count them too."""
    done = subprocess.run(
        [sys.executable, __file__, *map(str, argv)],
        env=env,
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(f"{argv[0]} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    output, _, figures = done.stdout.rstrip().rpartition("\n")
    return Cost(**json.loads(figures), output=output)


def _sample_memory(peaks, ended):
    while not ended.wait(0.25):
        total = 0
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                total += process.memory_full_info().pss
        peaks.append(total)


def _measure(argv):
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    peaks, ended, began = [], threading.Event(), time.perf_counter()
    command = os.posix_spawnp(argv[0], argv, os.environ)
    threading.Thread(target=_sample_memory, args=(peaks, ended)).start()
    with contextlib.suppress(ChildProcessError):
        while True:
            ending = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
            if ending.si_pid == command:
                wall, code = time.perf_counter() - began, ending.si_status
                own = sum(psutil.Process(command).cpu_times()[:2])
            os.waitpid(ending.si_pid, 0)
    ended.set()
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu, memory = used.ru_utime + used.ru_stime, max([used.ru_maxrss * 1024, *peaks])
    print("\n" + json.dumps({"wall": wall, "cpu": cpu, "own_cpu": own, "memory": memory}))
    return code


if __name__ == "__main__":
    sys.exit(_measure(sys.argv[1:]))
