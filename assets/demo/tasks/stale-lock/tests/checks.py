from pathlib import Path


def test_report_is_published():
    report = Path("published.txt")
    assert report.exists(), "Expected published.txt, but there is none."
    got = report.read_text().strip()
    assert got == "3 orders, 6449 cents", f"Expected '3 orders, 6449 cents', got {got!r}."


def test_script_still_takes_the_lock():
    assert "lock.exists()" in Path("publish.py").read_text(), "The lock check was removed."
