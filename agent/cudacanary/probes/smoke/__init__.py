"""Smoke runs: start the user's own programs inside a fence, and find out whether a change has harmed them.

suite.py is the entry point. programs.py chooses the programs. running.py runs one, in the copy of the project that
mirror.py makes. comparison.py compares two runs, with values.py for their results. proof.py repeats a run on the
earlier packages and finds the culprit, and verdict.py builds the findings.
"""
