"""Replay the system loaders on given files and variables."""
