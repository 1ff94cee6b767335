"""Runs the query on standard input against a fresh copy of shop.sql."""

import sqlite3
import sys
from pathlib import Path

db = sqlite3.connect(":memory:")
db.executescript(Path("shop.sql").read_text())
cursor = db.execute(sys.stdin.read())
for row in [[column[0] for column in cursor.description], *cursor]:
    print("".join(f"{value!s:<14}" for value in row).rstrip())
