import json
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path


def expect(path, *want):
    # http.client ignores proxy variables, unlike urllib.
    port = int(Path("port.txt").read_text())
    with closing(HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
        connection.request("GET", path)
        reply = connection.getresponse()
        got = (reply.status, json.load(reply))
    assert got == want, f"Expected {want} from {path}, got {got}."


def test_service_is_up():
    expect("/health", 200, {"status": "ok"})


def test_reports_a_count():
    expect("/stock/hinge-80", 200, {"sku": "hinge-80", "count": 36})


def test_sold_out_is_still_found():
    expect("/stock/latch-2", 200, {"sku": "latch-2", "count": 0})


def test_unknown_sku_is_404():
    expect("/stock/rivet-9", 404, {"error": "not found"})
