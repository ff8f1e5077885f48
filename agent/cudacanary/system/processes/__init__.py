"""Processes: our children, our own command lines, and the one running agent."""
