"""Read and classify errors, whether a test's script has logged them or somebody has pasted them.

The text is a stranger's, so every pattern that runs over it takes linear time.
"""
