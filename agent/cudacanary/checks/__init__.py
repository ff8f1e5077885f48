"""The checks, grouped by kind of failure. A check is a function from facts to explanations, and changes nothing.

runner.py lists the checks and calls them in order.
"""
