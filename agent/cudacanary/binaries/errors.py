"""Why a file cannot be loaded. Each message follows the file's name."""


class BadBinary(Exception):
    """The file is not a binary that can be loaded."""


class Truncated(BadBinary):
    """Its headers are whole, so the loader maps it and the process dies of SIGBUS."""


class ForeignBinary(BadBinary):
    """Built for another processor."""
