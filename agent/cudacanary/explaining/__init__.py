"""Match a pasted error to an environment and to a finding.

The pasted text is untrusted, so a path in it gives no permission to run anything.
"""
