"""Restore kept files: a whole state for `undo`, or some of its packages for a rollback."""
