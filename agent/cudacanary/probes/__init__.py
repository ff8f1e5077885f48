"""The tests that run in child processes, and how their results weigh against the checks."""
