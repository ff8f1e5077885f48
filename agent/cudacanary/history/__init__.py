"""Each environment's states in SQLite, the last good one, what the user has been told, and kept files."""
