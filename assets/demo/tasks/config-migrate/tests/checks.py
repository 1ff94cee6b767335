import json
from pathlib import Path


def expect(key, want):
    got = json.loads(Path("relay.json").read_text()).get(key)
    # Compared as JSON, since Python takes 0 for false and 2500.0 for 2500.
    got, want = (json.dumps(value, sort_keys=True) for value in (got, want))
    assert got == want, f"Expected {key} to be {want}, got {got}."


def test_top_level_settings():
    expect("version", 2)
    expect("listen", "127.0.0.1:7410")
    expect("tls", False)


def test_queue_settings():
    topics = ["orders", "invoices", "shipping"]
    expect("queue", {"workers": 6, "timeout_ms": 2500, "topics": topics})


def test_log_settings():
    expect("log", {"level": "warning", "format": "%(asctime)s %(levelname)s %(message)s"})


def test_old_file_is_kept():
    assert Path("relay.ini").is_file(), "Expected relay.ini to remain, got no such file."
