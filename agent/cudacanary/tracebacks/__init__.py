"""Parse and classify errors, whether a probe logged them or a user pasted them.

The text is untrusted, so every pattern that runs over it must take linear time.
"""
