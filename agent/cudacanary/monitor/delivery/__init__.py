"""Deliver notices to the desktop, the shell prompt and the addresses in the settings."""
