"""Run probes in child processes, and compare their results with what the checks predicted."""
