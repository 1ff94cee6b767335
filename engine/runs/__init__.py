"""Planning, scheduling and running attempts."""
