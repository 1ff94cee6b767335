"""A real Ray cluster: a head with no cpus, and two workers. It needs root.

Ray tries a public address to learn its own, so all of it runs in a network namespace that has
only loopback. The engine stays outside, and its bridge is started inside. Each node has its own
processes and its own TMPDIR, and to the workers the `hidden` folder is empty.
"""

import atexit
import importlib.util
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from shlex import join, quote

import psutil
import pytest

from engine.sandboxes.ray import cluster as engines_end

ADDRESS = "127.0.0.1:6399"
WORKERS = ("east", "west")
CPUS, MEMORY_MB = 4, 4096
OWN_PROCESSES = ("--pid", "--fork", "--kill-child", "--mount-proc")


@cache
def _unavailable():
    if not importlib.util.find_spec("ray"):
        return "Ray is not installed"
    if missing := [
        name for name in ("unshare", "nsenter", "ip", "bwrap") if not shutil.which(name)
    ]:
        return f"the Ray cluster needs {', '.join(missing)}"
    tried = subprocess.run(["unshare", "--net", *OWN_PROCESSES, "true"], capture_output=True)
    return "the Ray cluster needs root, to make its namespaces" if tried.returncode else None


class Cluster:
    hidden = None
    _shared = None

    @classmethod
    def shared(cls):
        """The process's one cluster, with both workers up. Skips the test if there can be none."""
        if reason := _unavailable():
            pytest.skip(reason)
        cls._shared = cls._shared or cls()
        cls._shared.start_workers()
        return cls._shared

    @classmethod
    def stop_shared(cls):
        if cls._shared:
            cls._shared.stop()
            cls._shared = None

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="ray.", dir="/tmp"))  # Short, for its sockets.
        self._nodes = {}
        self.env = {
            "HOME": str(self.folder),
            "RAY_TMPDIR": str(self.folder),
            "RAY_ADDRESS": ADDRESS,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_health_check_period_ms": "500",  # Ray's own takes 15 s to give up on a node.
            "GRPC_ENABLE_FORK_SUPPORT": "0",  # Its handlers can kill the server of a ray:// client.
            "RAY_enable_worker_prestart": "0",
            "RAY_prestart_worker_first_driver": "0",
        }
        atexit.register(self.stop)
        head = "--head --port 6399 --include-dashboard=false --disable-usage-stats --num-cpus 0"
        self._launch("head", ["unshare", "--net"], "ip link set lo up", head)
        self.enter = ("nsenter", f"--net=/proc/{self._nodes['head'].pid}/ns/net")
        engines_end.PYTHON = (*self.inside(), sys.executable)

    def inside(self, **changes):
        """The start of a command that is to reach the cluster."""
        return (*self.enter, "env", *(f"{k}={v}" for k, v in (self.env | changes).items()))

    def start_workers(self):
        for name in WORKERS:  # One at a time, or they may pick the same name for a socket.
            if name not in self._nodes:
                self.add_worker(name)

    def add_worker(self, name, first="true", cpus=CPUS):
        """`first` is a command to run in its namespaces."""
        hide = f"mount -t tmpfs none {quote(str(self.hidden))}" if self.hidden else "true"
        flags = f"--address {ADDRESS} --num-cpus {cpus} --memory {MEMORY_MB << 20}"
        self._launch(name, [*self.enter, "unshare"], f"{hide} && {first}", flags)

    def _launch(self, name, unshare, first, flags):
        (self.folder / name).mkdir(exist_ok=True)
        start = (
            f"{join([sys.executable, '-m', 'ray.scripts.scripts'])} start {flags} "
            f"--node-name {name} --node-ip-address 127.0.0.1 --object-store-memory 100000000 "
            "--min-worker-port 0 --max-worker-port 0 --include-log-monitor=false"
        )
        # The node ends with this shell, and the shell with its input, which only we hold.
        script = f"{{ {first} && {start}; }} >$HOME/{name}.log 2>&1 && echo up && cat; exit"
        self._nodes[name] = subprocess.Popen(
            [*unshare, *OWN_PROCESSES, "sh", "-c", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | self.env | {"TMPDIR": str(self.folder / name)},
            cwd=self.folder,
            start_new_session=True,
        )
        if self._nodes[name].stdout.readline() != b"up\n":
            self.kill(name)
            raise RuntimeError((self.folder / f"{name}.log").read_text())

    def processes(self, name):
        return psutil.Process(self._nodes[name].pid).children(recursive=True)

    def leftovers(self):
        """The folders of sandboxes and of hosts, on the living workers."""
        living = (self.folder / name for name in WORKERS if name in self._nodes)
        return [path for folder in living for path in folder.glob("rolldeck*")]

    def kill(self, name):
        """As a power cut would: every process at once, with no word to anyone."""
        self._nodes.pop(name).communicate()
        shutil.rmtree(self.folder / name, ignore_errors=True)

    def stop(self):
        for name in reversed(list(self._nodes)):
            self.kill(name)
        shutil.rmtree(self.folder, ignore_errors=True)
