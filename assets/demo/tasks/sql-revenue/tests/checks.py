import sqlite3
from contextlib import closing
from pathlib import Path


def run(changes=""):
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(Path("shop.sql").read_text() + changes)
        cursor = db.execute(Path("revenue.sql").read_text())
        return [column[0] for column in cursor.description], cursor.fetchall()


def test_column_names():
    got, _ = run()
    assert got == ["city", "net_cents"], f"Expected the columns city and net_cents, got {got}."


def test_net_revenue():
    _, got = run()
    want = [("Ghent", 16900), ("Porto", 13000), ("Turku", 5200), ("Graz", 0)]
    assert got == want, f"Expected {want}, got {got}."


def test_follows_new_orders():
    _, got = run("INSERT INTO orders VALUES (108, 4, 'paid', 2600), (109, 4, 'paid', 2600);")
    want = [("Ghent", 16900), ("Porto", 13000), ("Graz", 5200), ("Turku", 5200)]
    assert got == want, f"Expected {want} after two more orders, got {got}."
