"""The other harnesses, each in an environment of its own, which is kept between runs."""

import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

ROLLDECK = Path(sysconfig.get_path("scripts"), "rolldeck")


def installed(program, *requirements, python=sys.executable):
    """The program's path. The first time, this installs it from PyPI."""
    folder = Path(tempfile.gettempdir(), f"benchmark-{requirements[0]}")
    if not (folder / "ready").exists():
        print(f"Installing {requirements[0]} in {folder}", file=sys.stderr)
        subprocess.run([python, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "-q", *requirements], check=True)
        (folder / "ready").touch()
    return folder / "bin" / program
