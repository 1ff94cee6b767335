import json
from pathlib import Path


def expect(key, want):
    got = json.loads(Path("report.json").read_text()).get(key)
    assert got == want, f"Expected {key} to be {want}, got {got}."


def test_counts_requests():
    expect("requests", 17)


def test_counts_incomplete_lines():
    expect("skipped", 1)


def test_groups_errors_by_path():
    expect("errors", {"/api/checkout": 4, "/api/search": 2, "/api/cart": 1})
