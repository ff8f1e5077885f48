"""The error that reaches the user as one line."""

from cudacanary.messages import Message


class CanaryError(Exception):
    """The job could not be done. The message says why and, where it can, what to do."""

    def __init__(self, message: Message) -> None:
        super().__init__(message)
        self.message = message
