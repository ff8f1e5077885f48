"""Noticing that the files behind a result have changed."""
