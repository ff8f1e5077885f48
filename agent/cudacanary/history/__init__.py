"""Each environment's states in SQLite, the last good one, and what the user has been told."""
