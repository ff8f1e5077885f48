"""The import tests: whether what the user's work imports still imports, and if not, which change did it.

selection.py chooses the imports, trial.py tries them, memory.py compares with the last run, blame.py finds the
culprit, and verdict.py makes the findings. suite.py ties them together.
"""
