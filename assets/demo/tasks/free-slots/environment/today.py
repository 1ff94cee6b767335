from slots import free_slots

BOOKINGS = [("09:00", "10:00"), ("14:00", "15:30"), ("09:30", "11:00"), ("11:00", "11:30")]

for start, end in free_slots(BOOKINGS, "08:00", "18:00"):
    print(f"free {start}-{end}")
