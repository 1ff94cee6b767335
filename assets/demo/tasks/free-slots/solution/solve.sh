#!/bin/bash
set -eu

cat > slots.py <<'EOF'
def free_slots(bookings, opens, closes):
    """Returns the (start, end) gaps between bookings, earliest first."""
    slots, cursor = [], opens
    for start, end in sorted(bookings):
        if start > cursor:
            slots.append((cursor, start))
        cursor = max(cursor, end)
    if cursor < closes:
        slots.append((cursor, closes))
    return slots
EOF
