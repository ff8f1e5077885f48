"""Snapshots in SQLite, the last good state, and what changed."""
