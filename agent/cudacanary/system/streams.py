"""Whether text arrives whole through standard output or standard error."""

import sys
from typing import TextIO


def carries(stream: TextIO | None, text: str) -> bool:
    if text.isascii() or not (stream and stream.encoding):
        return True
    try:
        return text.encode(stream.encoding).decode(_read_as(stream)) == text
    except (UnicodeError, LookupError):
        return False


def _read_as(stream: TextIO) -> str:
    """The encoding in which the reader takes it.

    Python writes to a Windows pipe in the system's code page, and the shells read one in the console's. A console
    itself takes any text, and whoever has chosen another encoding for Python knows how to read it.
    """
    if sys.platform == "win32" and not stream.isatty():
        import codecs
        import ctypes

        kernel = ctypes.windll.kernel32
        is_default = codecs.lookup(stream.encoding).name == codecs.lookup(f"cp{kernel.GetACP()}").name
        if is_default and (console := kernel.GetConsoleOutputCP()):
            return f"cp{console}"
    return stream.encoding
