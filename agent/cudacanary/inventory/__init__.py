"""What is installed, read from files without running any of it."""
