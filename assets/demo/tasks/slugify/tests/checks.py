def expect(title, want):
    from slug import slugify

    got = slugify(title)
    assert got == want, f"Expected {want!r} ({len(want)} characters), got {got!r} ({len(got)})."


def test_collapses_punctuation():
    expect("  Rye, Spelt & Oats -- Part 2! ", "rye-spelt-oats-part-2")


def test_removes_accents():
    expect("Pâté à la crème", "pate-a-la-creme")


def test_falls_back_to_untitled():
    expect("*** !", "untitled")


def test_fits_in_40_characters():
    expect(
        "Everything we learned from a year of baking sourdough",
        "everything-we-learned-from-a-year-of",
    )
    expect("m" * 50, "m" * 40)
