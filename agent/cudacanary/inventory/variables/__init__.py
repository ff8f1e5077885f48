"""The environment variables that a program gets from a new terminal, from activation and from the settings."""
