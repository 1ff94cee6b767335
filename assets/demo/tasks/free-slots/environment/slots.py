def free_slots(bookings, opens, closes):
    """Returns the (start, end) gaps between bookings, earliest first."""
    raise NotImplementedError
