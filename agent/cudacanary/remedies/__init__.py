"""The planner: from a remedy, or from a state to go back to, to actions that break nothing else.

planner.py is the way in for a finding, and rollback.py for a whole state. Both obey safety.py, name their packages
through pins.py, and end in plan.py, which hands the actions to the installers.
"""
