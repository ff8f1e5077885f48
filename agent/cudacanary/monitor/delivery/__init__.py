"""Getting a notice to the desktop and to the addresses in the settings."""
