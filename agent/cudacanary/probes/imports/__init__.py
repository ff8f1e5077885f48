"""Test whether the user's imports still work, and if not, find the change that broke them.

suite.py is the entry point. selection.py chooses the imports, and scope.py decides which failures count. trial.py
tries them through interpreter.py, which also runs the user's test command. memory.py carries results from one
diagnosis to the next. blame.py finds the culprit, and verdict.py builds the finding and merges it with those of the
checks. On Windows, order.py tries each program's own order of imports.
"""
