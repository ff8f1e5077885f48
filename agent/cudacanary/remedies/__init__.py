"""Plan the actions for a fix or a rollback, without breaking other packages.

The entry points are planner.py for a finding and rollback.py for a whole snapshot. Both follow the rules in safety.py,
pin their packages through pins.py, and end in plan.py, which hands the actions to the installers.
"""
