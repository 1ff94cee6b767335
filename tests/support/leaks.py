"""Looking for what a sandbox left on the host."""

import tempfile
from pathlib import Path

import psutil


def traces_of(sandbox_id):
    """The folder and the processes of a process or bubblewrap sandbox, as far as they remain."""
    folder = Path(tempfile.gettempdir(), sandbox_id)
    processes = [
        each.info["cmdline"]
        for each in psutil.process_iter(["environ", "cmdline"])
        if sandbox_id in (each.info["environ"] or {}).values()
    ]
    return [folder] * folder.exists() + processes
