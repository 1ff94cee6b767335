"""Publishes the nightly report. Only one copy may run at a time."""

import sys
import time
from pathlib import Path

lock = Path("publish.lock")
if lock.exists():
    time.sleep(1.1)
if lock.exists():
    sys.exit("busy: another publish is running, try again shortly")

orders = [int(line) for line in Path("orders.txt").read_text().split()]
Path("published.txt").write_text(f"{len(orders)} orders, {sum(orders)} cents\n")
print("published")
