"""Checks of the interpreter and the installed packages."""
