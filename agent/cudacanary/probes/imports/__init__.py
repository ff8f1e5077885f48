"""The import tests: whether what the user's work imports still imports, and if not, which change did it.

suite.py is the way in. selection.py chooses the imports and scope.py says which of their failures count. trial.py
tries them, and memory.py carries results from one diagnosis to the next. blame.py finds the culprit, breakage.py makes
its finding, and verdict.py weighs that against what the checks found. own_test.py runs the user's test command, and
order.py tries each program's own order of imports on Windows.
"""
