"""Whether memory grows as one live run finishes 10,000 trials.

    python -m tests.benchmarks.many_trials [TRIALS]

The real `rolldeck run`, with its console in a pseudo-terminal, has the oracle solve 100 tasks
100 times each in the process sandbox, eight at a time. Resident memory is read as each tenth of
the trials finishes. Growth is counted from the first tenth, by when caches have filled.
"""

import re
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.busy_console import make_tasks
from tests.benchmarks.pty_console import console, heading, show

TASKS, TRIALS, STEPS = 100, 10_000, 10


def _passed(count):
    def look(text):
        counts = re.findall(r"✓ ([\d,]+) passed", text)
        return counts and int(counts[-1].replace(",", "")) >= count

    return look


def main(trials=TRIALS):
    heading(f"Memory over {trials:,} trials")
    with tempfile.TemporaryDirectory() as folder:
        tasks = make_tasks(Path(folder, "tasks"), TASKS)
        run = ("run", tasks, "--agent", "oracle", "--sandbox", "process", "-n", 8)
        began, resident = time.monotonic(), []
        with console(Path(folder, "home"), *run, "-k", trials // TASKS) as screen:
            for step in range(1, STEPS + 1):
                screen.see(_passed(trials * step // STEPS), patience=600)
                resident.append(screen.engine_process.memory_info().rss / 2**20)
    show("resident MiB at each tenth", " ".join(f"{each:.0f}" for each in resident))
    growth = resident[-1] - resident[0]
    each = 1024 * growth / (trials - trials // STEPS)
    show("growth", f"{growth:.1f} MiB ({each:.1f} KiB a trial)", "flat")
    show("trials a second", f"{trials / (time.monotonic() - began):.0f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
