"""The errors that reach the user as one line."""

from cudacanary.messages import Message


class CanaryError(Exception):
    """The job could not be done. The message says why and, where it can, what to do."""

    def __init__(self, message: Message) -> None:
        super().__init__(message)
        self.message = message


class DownloadFailed(CanaryError):
    """An installer could not reach its index, or could not download a file. That says nothing about the packages."""


def is_due_to_download(error: BaseException | None) -> bool:
    return error is not None and (isinstance(error, DownloadFailed) or is_due_to_download(error.__cause__))
