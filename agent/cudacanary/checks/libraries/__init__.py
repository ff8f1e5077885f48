"""Checks of the libraries that a framework loads."""
