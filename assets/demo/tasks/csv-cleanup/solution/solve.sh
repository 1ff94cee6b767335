#!/bin/bash
set -eu

python3 - <<'EOF'
import csv

items = {}
with open("stock.csv", newline="") as source:
    for row in csv.DictReader(source):
        sku = row["sku"].strip().upper()
        if not sku:
            continue
        count = row["quantity"].strip().replace(",", "")
        quantity = 0 if count in ("", "n/a") else int(count)
        price = float(row["price"].replace("$", "").replace(",", ""))
        items[sku] = [sku, row["item"].strip(), quantity, f"{price:.2f}"]

with open("clean.csv", "w", newline="") as target:
    writer = csv.writer(target, lineterminator="\n")
    writer.writerow(["sku", "item", "quantity", "price"])
    writer.writerows(items[sku] for sku in sorted(items))
EOF
