"""Why a file cannot be loaded."""

from cudacanary.messages import Message, Sentence


class BadBinary(Exception):
    """The file is not a binary that can be loaded."""

    def __init__(self, sentence: Sentence, **values: object) -> None:
        """`sentence` has a {file}, which only the caller knows how to name."""
        super().__init__(sentence(file="the file", **values))
        self._sentence, self._values = sentence, values

    def about(self, file: object) -> Message:
        return self._sentence(file=file, **self._values)


class Truncated(BadBinary):
    """Its headers are whole, so the loader maps it and the process dies of SIGBUS."""


class ForeignBinary(BadBinary):
    """Built for another processor."""
