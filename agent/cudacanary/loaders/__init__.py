"""Replays of the system loaders, over the files and variables that they are given."""
