def line_total(price, quantity, discount):
    """Returns one line's amount. `price` is a string, and `discount` a whole percentage."""
    return round(float(price) * quantity * (100 - discount) / 100, 2)


def invoice_total(lines):
    """Returns the sum of the rounded lines, as a string with two decimals."""
    return f"{sum(line_total(*line) for line in lines):.2f}"
