"""One file for each kind of failure. A check is a function from facts to explanations, and changes nothing.

phases.py lists the checks, and runner.py calls them.
"""
