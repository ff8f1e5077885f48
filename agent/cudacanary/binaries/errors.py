"""Errors for binaries that cannot be loaded."""

from cudacanary.messages import Message, Sentence


class BadBinary(Exception):
    """The file is not a binary that can be loaded."""

    def __init__(self, sentence: Sentence, **values: object) -> None:
        """`sentence` has a {file} placeholder, which `about` fills in: only the caller knows how to name the file."""
        super().__init__(sentence(file="the file", **values))
        self._sentence, self._values = sentence, values

    def about(self, file: object) -> Message:
        return self._sentence(file=file, **self._values)


class Truncated(BadBinary):
    """The file is cut short but its headers are intact, so the loader maps it and the process dies of SIGBUS."""


class ForeignBinary(BadBinary):
    """The file is built for another processor."""
