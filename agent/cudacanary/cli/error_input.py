"""Read the input of `explain` to its end in bounded memory, so that a job piped into it never gets a broken pipe."""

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

from cudacanary.errors import CanaryError
from cudacanary.masking import masked
from cudacanary.messages import say
from cudacanary.presentation.terminal import complain
from cudacanary.text import decoded

WINDOW = 1 << 20
"""The number of bytes at the end of the input that are searched for an error."""
_CHUNK, _FULL_BUFFER, _LONGEST_WORD = 1 << 16, 4096, 1000
_WAIT_SECONDS = 3
_ERROR_MARKS = (b"Traceback (most recent call last)", b"Error: ")
# A progress bar is redrawn after each carriage return. Only the last version stays on the screen.
_OVERDRAWN = re.compile(rb"\r[^\r\n]*%\|[^\r\n]*(?=\r[^\n])")
_NOT_TEXT = re.compile(rb"[\x01-\x06\x0e-\x1a]")
_EMPTY_INPUT = say("the input is empty; name a file that holds the error, or pipe it in with 2>&1")


class Excerpt:
    """The end of a text of any length, and the part around the last error before that end."""

    def __init__(self) -> None:
        self._end, self._earlier = b"", b""
        self.is_whole = True

    def add(self, data: bytes) -> None:
        self._end += _OVERDRAWN.sub(b"", data)
        if len(self._end) > 2 * WINDOW:
            self.trim()

    def trim(self) -> None:
        if (excess := len(self._end) - WINDOW) <= 0:
            return
        place = next((at for mark in _ERROR_MARKS if (at := self._end.rfind(mark, 0, excess + len(mark))) >= 0), None)
        if place is not None and (_ERROR_MARKS[0] not in self._earlier or self._end.startswith(_ERROR_MARKS[0], place)):
            self._earlier = self._part(place - _CHUNK, place + _CHUNK)
        self._end, self.is_whole = self._part(excess, len(self._end)), False

    def _part(self, start: int, end: int) -> bytes:
        """Return the byte range, moved to line boundaries so that no character is split."""
        start = self._end.find(b"\n", start, start + _FULL_BUFFER) + 1 or start if start > 0 else 0
        return self._end[start : self._end.find(b"\n", end, end + _FULL_BUFFER) + 1 or end].lstrip(b"\0")

    def texts(self) -> list[str]:
        """Return the end, and then the part around an earlier error if there is one."""
        # A crash leaves NULs in a log, and so does the UTF-16 that PowerShell's >> appends.
        return [decoded(re.sub(rb"\0{4,}", b"", part)).replace("\0", "") for part in (self._end, self._earlier) if part]

    @property
    def is_binary(self) -> bool:
        return b"\0" in self._end and len(_NOT_TEXT.findall(self._end)) * 25 >= len(self._end.replace(b"\0", b""))


def read_input(file: Path | None) -> Excerpt:
    """Read the file, or standard input if `file` is None or "-". Raise CanaryError if there is no text to read."""
    if file and str(file) != "-":
        try:
            with file.open("rb") as stream:
                return _excerpt_of(stream)
        except OSError as error:
            raise CanaryError(say("cannot read {path}: {reason}", path=file, reason=error.strerror)) from error
    if not sys.stdin:
        raise CanaryError(_EMPTY_INPUT)
    return _excerpt_of(cast(BufferedIOBase, sys.stdin.buffer))


def drain_input(words: Sequence[str]) -> None:
    """Echo the rest of the input pipe after `explain` has ended early. `words` are the command's arguments."""
    if not sys.stdin or not _is_a_pipe(stream := cast(BufferedIOBase, sys.stdin.buffer)):
        return
    files = [word for before, word in pairwise(["", *words]) if not word.startswith("-") and before != "--env"]
    first: list[bytes] = []
    reader = threading.Thread(target=lambda: first.append(os.read(stream.fileno(), _CHUNK)), daemon=True)
    reader.start()
    # If `explain` was not meant to read the pipe, it may be an editor's console that stays silent and open.
    may_be_console = {"-h", "--help"} & {*words} or any(not os.path.isdir(file) for file in files)
    reader.join(_WAIT_SECONDS if may_be_console else None)
    for _ in _echo_chunks(stream, first[0]) if first else ():
        pass


def _excerpt_of(stream: BufferedIOBase) -> Excerpt:
    excerpt, is_device = Excerpt(), stat.S_ISCHR(os.fstat(stream.fileno()).st_mode)
    chunks = (
        _echo_chunks(stream, _first_chunk(stream)) if _is_a_pipe(stream) else iter(lambda: stream.read1(_CHUNK), b"")
    )
    for chunk in chunks:
        excerpt.add(chunk)
        if is_device and excerpt.is_binary:  # a device never ends
            break
    excerpt.trim()
    if excerpt.is_binary:
        raise CanaryError(say("the input is not text; give the error as plain text"))
    if not any(map(str.strip, excerpt.texts())):
        raise CanaryError(_EMPTY_INPUT)
    return excerpt


def _is_a_pipe(stream: BufferedIOBase) -> bool:
    mode = os.fstat(stream.fileno()).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)


def _first_chunk(pipe: BufferedIOBase) -> bytes:
    # An editor's console and Git Bash look like pipes, and may never close.
    reminder = threading.Timer(_WAIT_SECONDS, complain, [say("waiting for the error on standard input")])
    reminder.start()
    try:
        return pipe.read1(_CHUNK)
    finally:
        reminder.cancel()


def _echo_chunks(pipe: BufferedIOBase, chunk: bytes) -> Iterator[bytes]:
    """Yield `chunk` and then the rest of the pipe, echoing each chunk to standard error."""
    # Ctrl+C reaches the job too. It may catch that to save its work, and print while it does.
    notice = say("reading on until the program that writes to the pipe has ended")
    handler = signal.signal(signal.SIGINT, lambda *_: complain(notice))
    try:
        ends_a_line, held = True, b""
        while chunk:
            # A full buffer can end in the middle of a secret, so hold back its last word until the next chunk.
            text = held + chunk
            held = text[-_LONGEST_WORD:].split()[-1] if len(chunk) >= _FULL_BUFFER and not text[-1:].isspace() else b""
            _show(text[: len(text) - len(held)])
            yield chunk
            ends_a_line, chunk = chunk.endswith(b"\n"), pipe.read1(_CHUNK)
        _show(held + (b"" if ends_a_line else b"\n"))
    finally:
        signal.signal(signal.SIGINT, handler)


def _show(data: bytes) -> None:
    data = masked(data.decode("latin-1")).encode("latin-1")  # Latin-1 round-trips every byte
    with contextlib.suppress(OSError):  # keep the job running even if the terminal is gone
        while data:
            data = data[os.write(2, data) :]
