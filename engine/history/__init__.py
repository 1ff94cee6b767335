"""Everything that ran, in SQLite."""
