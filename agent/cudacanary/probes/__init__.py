"""The scripts that run in child processes, and their runner."""
