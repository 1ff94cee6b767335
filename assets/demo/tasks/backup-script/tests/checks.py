import subprocess
import tempfile
from pathlib import Path


def backup(*names):
    """Backs up a folder holding `names`; with no names, the folder does not exist."""
    with tempfile.TemporaryDirectory() as folder:
        source, dest = Path(folder, "source"), Path(folder, "dest")
        dest.mkdir()
        for name in names:
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            (source / name).write_text(name)
        command = ["bash", "backup.sh", str(source), str(dest)]
        status = subprocess.run(command, capture_output=True, timeout=10).returncode
        return status, sorted(str(path.relative_to(dest)) for path in dest.rglob("*.*"))


def expect(names, want):
    status, got = backup(*names)
    assert (status, got) == (0, want), f"Expected {want} and status 0, got {got} and {status}."


def test_copies_only_text_files():
    expect(["a.txt", "b.png"], ["a.txt"])


def test_names_with_spaces():
    expect(["packing list.txt"], ["packing list.txt"])


def test_keeps_folders():
    expect(["a.txt", "old/a.txt"], ["a.txt", "old/a.txt"])


def test_missing_source_fails():
    status, _ = backup()
    assert status != 0, "Expected a non-zero status for a missing source, got 0."
