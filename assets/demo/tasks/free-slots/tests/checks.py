def expect(bookings, want):
    from slots import free_slots

    slots = free_slots([tuple(span.split("-")) for span in bookings.split()], "08:00", "18:00")
    got = " ".join(f"{start}-{end}" for start, end in slots)
    assert got == want, f"Expected {want} to be free, got {got or 'nothing'}."


def test_empty_day():
    expect("", "08:00-18:00")


def test_unsorted_bookings():
    expect("13:00-18:00 08:00-09:00", "09:00-13:00")


def test_back_to_back_bookings():
    expect("09:00-10:00 10:00-11:00", "08:00-09:00 11:00-18:00")


def test_partial_overlap():
    expect("09:00-11:00 10:00-12:00", "08:00-09:00 12:00-18:00")


def test_booking_inside_another():
    expect("09:00-17:00 10:00-11:00", "08:00-09:00 17:00-18:00")
