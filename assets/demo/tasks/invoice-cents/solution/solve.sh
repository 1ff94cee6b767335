#!/bin/bash
set -eu

cat > billing.py <<'EOF'
from decimal import ROUND_HALF_UP, Decimal


def line_total(price, quantity, discount):
    """Returns one line's amount. `price` is a string, and `discount` a whole percentage."""
    amount = Decimal(price) * quantity * (100 - discount) / 100
    return amount.quantize(Decimal("0.01"), rounding=ROUND_HALF_UP)


def invoice_total(lines):
    """Returns the sum of the rounded lines, as a string with two decimals."""
    return f"{sum(line_total(*line) for line in lines):.2f}"
EOF
