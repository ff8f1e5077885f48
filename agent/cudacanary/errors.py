"""The error that reaches the user as one line."""


class CanaryError(Exception):
    """The job could not be done. The message says why and, where it can, what to do."""
