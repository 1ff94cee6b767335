import subprocess
import sys
import tempfile
from pathlib import Path


def run(rules):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rules.txt")
        path.write_text(rules)
        command = [sys.executable, "order.py", str(path)]
        return subprocess.run(command, capture_output=True, text=True, timeout=15)


def expect(rules, want):
    got = run(rules).stdout.split()
    assert got == want.split(), f"Expected the order {want.split()}, got {got}."


def test_orders_the_project():
    expect(Path("deps.txt").read_text(), "config crypto db auth api icons theme ui app")


def test_breaks_ties_alphabetically():
    expect("z:\nb: a\n", "a b z")


def test_reports_a_cycle():
    result = run("a: b\nb: a\n")
    got = (result.returncode, result.stderr[:6])
    assert got == (1, "cycle:"), f"Expected status 1 and 'cycle:', got {got}."
