import csv


def expect(name, want):
    with open("clean.csv", newline="") as file:
        got = [row[name] for row in csv.DictReader(file)]
    assert got == want, f"Expected the {name} column to be {want}, got {got}."


def test_skus_are_unique_and_sorted():
    expect("sku", ["CL-110", "DR-550", "GL-031", "HX-204", "SW-300", "TP-025", "WS-008"])


def test_items_are_trimmed():
    expect(
        "item",
        [
            "Bar clamp",
            "Drill press, bench",
            "Wood glue",
            "Hex key set",
            "Pull saw",
            "Tape measure",
            "Washer M8",
        ],
    )


def test_quantities_are_integers():
    expect("quantity", ["18", "2", "0", "31", "9", "0", "1200"])


def test_prices_have_two_decimals():
    expect("price", ["9.90", "1149.00", "6.00", "12.75", "24.00", "7.25", "0.04"])
