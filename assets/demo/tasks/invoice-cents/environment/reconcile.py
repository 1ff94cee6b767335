from billing import invoice_total

LEDGER = [
    ("INV-311", [("19.99", 3, 0), ("4.50", 2, 10)], "68.07"),
    ("INV-312", [("5.35", 1, 50)], "2.68"),
    ("INV-313", [("2.03", 1, 50), ("12.00", 1, 0)], "13.02"),
]

for number, lines, ledger in LEDGER:
    ours = invoice_total(lines)
    print(f"{number}  ours {ours:>6}  ledger {ledger:>6}  {'ok' if ours == ledger else 'MISMATCH'}")
