"""Reading an error that somebody has pasted, and tying it to an environment and a finding.

The text is a stranger's. Every pattern that runs over it is linear, and its paths are nobody's word to run anything.
"""
