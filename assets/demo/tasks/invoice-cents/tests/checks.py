def expect(lines, want):
    from billing import invoice_total

    got = invoice_total(lines)
    assert got == want, f"Expected {want!r} for the lines {lines}, got {got!r}."


def test_plain_invoice():
    expect([("19.99", 3, 0), ("4.50", 2, 10)], "68.07")


def test_no_float_error():
    expect([("5.35", 1, 50)], "2.68")


def test_half_a_cent_goes_up():
    expect([("4.25", 1, 50)], "2.13")


def test_rounds_each_line():
    expect([("0.99", 1, 25)] * 4, "2.96")
