"""Tie a pasted error to an environment and to a finding.

The text is a stranger's, so a path in it gives no permission to run anything.
"""
