"""The variables that a program would get: from a new terminal, from activation and from the settings."""
