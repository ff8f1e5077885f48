"""Read what `explain` is given to its end, in bounded memory. A job that feeds it must never lose its pipe."""

import codecs
import contextlib
import os
import re
import signal
import stat
import sys
import threading
from collections.abc import Iterator, Sequence
from io import BufferedIOBase
from itertools import pairwise
from pathlib import Path
from typing import cast

from cudacanary.cli import complain
from cudacanary.errors import CanaryError
from cudacanary.masking import masked
from cudacanary.sentences import explain as say
from cudacanary.sentences import system
from cudacanary.text import encoding_by_mark

WINDOW = 1 << 20
"""How much of the end is read for an error, in characters."""
_CHUNK, _FULL_BUFFER, _LONGEST_WORD = 1 << 16, 4096, 1000
_PATIENCE_SECONDS = 3
_ERROR_MARKS = ("Traceback (most recent call last)", "Error: ")
# A progress bar is drawn again after each carriage return, and only the last one is left on a screen.
_OVERDRAWN = re.compile(r"\r[^\r\n]*%\|[^\r\n]*(?=\r[^\n])")
_NOT_TEXT = re.compile("[\x01-\x06\x0e-\x1a\ufffd]")


class Excerpt:
    """The end of a text of any length, and the part around the last error before that end."""

    def __init__(self) -> None:
        self.end, self.earlier = "", ""
        self.is_whole = True
        self._has_nul = False

    def add(self, text: str) -> None:
        # A crash leaves NULs in a log, and so does the UTF-16 that PowerShell's >> appends.
        self._has_nul |= "\0" in text
        self.end += _OVERDRAWN.sub("", text.replace("\0", ""))
        if len(self.end) > 2 * WINDOW:
            self.trim()

    def trim(self) -> None:
        if (excess := len(self.end) - WINDOW) <= 0:
            return
        place = next((at for mark in _ERROR_MARKS if (at := self.end.rfind(mark, 0, excess + len(mark))) >= 0), None)
        if place is not None and (_ERROR_MARKS[0] not in self.earlier or self.end.startswith(_ERROR_MARKS[0], place)):
            self.earlier = self.end[max(0, place - _CHUNK) : place + _CHUNK]
        self.end, self.is_whole = self.end[excess:], False

    @property
    def is_binary(self) -> bool:
        return self._has_nul and len(_NOT_TEXT.findall(self.end)) * 10 >= len(self.end)


def read_input(file: Path | None) -> Excerpt:
    """`file` is None or - for standard input. Raises CanaryError."""
    if file and str(file) != "-":
        try:
            with file.open("rb") as stream:
                return _excerpt_of(stream)
        except OSError as error:
            raise CanaryError(system.CANNOT_READ(path=file, reason=error.strerror)) from error
    if not sys.stdin:
        raise CanaryError(say.EMPTY())
    return _excerpt_of(cast(BufferedIOBase, sys.stdin.buffer))


def pass_input_on(words: Sequence[str]) -> None:
    """Show the rest of the pipe that feeds `explain`, after that has ended early. `words` are its arguments."""
    if not sys.stdin or not _is_a_pipe(stream := cast(BufferedIOBase, sys.stdin.buffer)):
        return
    files = [word for before, word in pairwise(["", *words]) if not word.startswith("-") and before != "--env"]
    first: list[bytes] = []
    reader = threading.Thread(target=lambda: first.append(os.read(stream.fileno(), _CHUNK)), daemon=True)
    reader.start()
    # Where it was not asked to read the pipe, that may be an editor's console, which says nothing and never closes.
    is_unasked = {"-h", "--help"} & {*words} or any(not os.path.isdir(file) for file in files)
    reader.join(_PATIENCE_SECONDS if is_unasked else None)
    for _ in _passed_on(stream, first[0]) if first else ():
        pass


def _excerpt_of(stream: BufferedIOBase) -> Excerpt:
    excerpt, decoder = Excerpt(), None
    for chunk in (
        _passed_on(stream, _first_chunk(stream)) if _is_a_pipe(stream) else iter(lambda: stream.read1(_CHUNK), b"")
    ):
        decoder = decoder or codecs.getincrementaldecoder(encoding_by_mark(chunk))("replace")
        is_first = excerpt.is_whole and not excerpt.end
        excerpt.add(decoder.decode(chunk))
        if is_first and excerpt.is_binary and stat.S_ISCHR(os.fstat(stream.fileno()).st_mode):  # a device has no end
            break
    excerpt.trim()
    if excerpt.is_binary:
        raise CanaryError(say.NOT_TEXT())
    if not excerpt.end.strip():
        raise CanaryError(say.EMPTY())
    return excerpt


def _is_a_pipe(stream: BufferedIOBase) -> bool:
    mode = os.fstat(stream.fileno()).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)


def _first_chunk(pipe: BufferedIOBase) -> bytes:
    # An editor's console and Git Bash are pipes to us, and may never close.
    reminder = threading.Timer(_PATIENCE_SECONDS, complain, [say.WAITING()])
    reminder.start()
    try:
        return pipe.read1(_CHUNK)
    finally:
        reminder.cancel()


def _passed_on(pipe: BufferedIOBase, chunk: bytes) -> Iterator[bytes]:
    """A pipe's chunks from this one to its end, each shown on standard error as it comes."""
    # Ctrl+C reaches the job too. It may catch that to save its work, and print while it does.
    handler = signal.signal(signal.SIGINT, lambda *_: complain(say.STILL_READING()))
    try:
        ends_a_line, held = True, b""
        while chunk:
            # A full buffer can end in the middle of a secret, so its last word waits for the rest.
            text = held + chunk
            held = text[-_LONGEST_WORD:].split()[-1] if len(chunk) >= _FULL_BUFFER and not text[-1:].isspace() else b""
            _show(text[: len(text) - len(held)])
            yield chunk
            ends_a_line, chunk = chunk.endswith(b"\n"), pipe.read1(_CHUNK)
        _show(held + (b"" if ends_a_line else b"\n"))
    finally:
        signal.signal(signal.SIGINT, handler)


def _show(data: bytes) -> None:
    data = masked(data.decode("latin-1")).encode("latin-1")  # which gives every byte back as it was
    with contextlib.suppress(OSError):  # the job goes on, whatever has become of the terminal
        while data:
            data = data[os.write(2, data) :]
