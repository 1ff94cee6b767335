import subprocess
import sys


def expect(*want):
    result = subprocess.run(
        [sys.executable, "sort_tags.py"],
        input="\n".join(reversed(want)),
        capture_output=True,
        text=True,
        timeout=10,
    )
    got = result.stdout.split()
    assert got == list(want), f"Expected {list(want)}, got {got}."


def test_compares_numbers():
    expect("v1.9.0", "1.9.12", "v1.10.0", "10.0.0")


def test_pre_releases_come_first():
    expect("v2.9.0", "v3.0.0-alpha.2", "v3.0.0-beta.1", "v3.0.0-rc.9", "v3.0.0-rc.11", "v3.0.0")


def test_ignores_build_labels():
    expect("v1.0.1+build-9", "v1.0.2-rc.1+linux", "v1.0.2")
