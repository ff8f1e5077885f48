"""Read files and folders, and record each read in a footprint, so that a later change to it is noticed."""

import contextlib
import ctypes
import os
import re
import stat
import struct
import sys
import tomllib
import zlib
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec import Struct, field

if sys.platform == "win32":
    _read_attributes = ctypes.WinDLL("kernel32").GetFileAttributesExW
    # WIN32_FILE_ATTRIBUTE_DATA: the attributes, two other times, the time of the last write, and the size in halves.
    _DATA = struct.Struct("<I16xQII")
    _TICKS_BEFORE_1970 = 116_444_736_000_000_000

    def glance(path: str) -> tuple[int, int | None] | None:
        """Quickly return the mtime in nanoseconds and a file's size, or None if `os.stat` is needed, as for a link."""
        data = ctypes.create_string_buffer(_DATA.size)
        if "\0" in path or not _read_attributes(path, 0, data):
            return None
        attributes, ticks, high, low = _DATA.unpack(data.raw)
        if attributes & stat.FILE_ATTRIBUTE_REPARSE_POINT:
            return None
        size = None if attributes & stat.FILE_ATTRIBUTE_DIRECTORY else high << 32 | low
        return (ticks - _TICKS_BEFORE_1970) * 100, size

else:

    def glance(path: str) -> tuple[int, int | None] | None:
        return None


ENTRY_LIMIT = 20_000
"""The most entries to read from one of the user's folders. A folder with more is assumed to be a data set."""
BINARY_NAME = re.compile(r"\.(so(\.[\w.]+)?|dll|pyd)$", re.IGNORECASE)
_CODE_FILE = re.compile(r"(?i)\.(py[cdw]?|dll|exe|so[.\d]*|egg(-\w+)?)$|^pyvenv\.cfg$")
# FILE_ATTRIBUTE_RECALL_ON_DATA_ACCESS
_ONLINE_ONLY = 0x400000
_TEXT_LIMIT = 4 << 20


class Stamp(Struct, frozen=True):
    mode: int
    inode: int
    size: int
    modified_ns: int


def stamp_of(path: str | Path) -> Stamp | None:
    """Return a path's current stamp, or None if it does not exist."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return Stamp(status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns)


def may_be_code(name: str, *, is_folder: bool) -> bool:
    """Return whether an entry could be a module, a library or part of an environment, unlike logs and checkpoints."""
    return name != "__pycache__" if is_folder else bool(_CODE_FILE.search(name))


def entries_of(folder: str | Path, limit: int = ENTRY_LIMIT) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as listing:
            return list(islice(listing, limit))
    except (OSError, ValueError):
        return []


def code_listing(entries: Iterable[os.DirEntry[str]]) -> int:
    """Return a checksum of the names that may be code."""
    names = []
    for entry in entries:
        # Count every link as a folder, because following one can hang.
        if may_be_code(entry.name, is_folder=entry.is_symlink() or entry.is_dir(follow_symlinks=False)):
            names.append(entry.name)
    return zlib.crc32(ascii(sorted(names)).encode())


class Footprint(Struct, frozen=True):
    """The paths that a diagnosis read, each with its state just before the read.

    It shows whether files changed during or after a scan, and which folders to watch.
    """

    stamps: dict[str, Stamp | None] = field(default_factory=dict)
    """The stamps in the order recorded, which is also their priority for watches."""
    code_listings: dict[str, int] = field(default_factory=dict)
    """Checksums of the folders that jobs write in. Such a folder counts as changed only if its `code_listing` does."""

    def moved(self) -> bool:
        return any(True for _ in self.moved_paths())

    def moved_paths(self) -> Iterator[str]:
        for path, before in self.stamps.items():
            if before and glance(path) in ((before.modified_ns, before.size), (before.modified_ns, None)):
                continue
            if (now := stamp_of(path)) == before:
                continue
            is_same_folder = now and before and (now.mode, now.inode) == (before.mode, before.inode)
            listing = self.code_listings.get(path)
            if is_same_folder and listing is not None and listing == code_listing(entries_of(path)):
                self.stamps[path] = now  # so that it is listed again only after the next write
            else:
                yield path


class Disk:
    """The only way to read files and folders. Each path is recorded in `footprint` before it is read."""

    def __init__(self) -> None:
        self.footprint = Footprint()

    def note(self, path: str | Path) -> None:
        """Record a file that something else reads, or a folder whose list of names matters."""
        self.stamp(path)

    def note_code_in(self, folder: Path, limit: int = ENTRY_LIMIT) -> list[os.DirEntry[str]]:
        """Record a user's folder, in which only entries that may be code matter, and return its entries."""
        self.note(folder)
        entries = entries_of(folder, limit)
        self.footprint.code_listings.setdefault(os.fspath(folder), code_listing(entries))
        return entries

    def stamp(self, path: str | Path) -> Stamp | None:
        """Record a path, and return the stamp that it had when it was first recorded."""
        key = os.fspath(path)
        if key not in self.footprint.stamps:
            self.footprint.stamps[key] = stamp_of(key)
        return self.footprint.stamps[key]

    def exists(self, path: str | Path) -> bool:
        return self.stamp(path) is not None

    def is_file(self, path: Path) -> bool:
        stamp = self.stamp(path)
        return stamp is not None and stat.S_ISREG(stamp.mode)

    def is_folder(self, path: Path) -> bool:
        stamp = self.stamp(path)
        return stamp is not None and stat.S_ISDIR(stamp.mode)

    def names_in(self, folder: Path) -> list[str]:
        return sorted(self.unsorted_names_in(folder))

    def unsorted_names_in(self, folder: Path) -> list[str]:
        """Return a folder's names in the system's order, or an empty list if it cannot be listed."""
        self.note(folder)
        try:
            return os.listdir(folder)
        except (OSError, ValueError):
            return []

    def text_of(self, path: Path, limit: int = _TEXT_LIMIT) -> str:
        """Return up to `limit` characters of a text file, or an empty string if it cannot be read."""
        if not self.is_file(path):  # opening a pipe would block
            return ""
        try:
            with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
                # read() allocates the whole requested size first. Files in /proc report a size of 0.
                return file.read(min(limit, os.fstat(file.fileno()).st_size or 1 << 20))
        except OSError:
            return ""

    def bytes_of(self, path: Path, limit: int = _TEXT_LIMIT) -> bytes:
        """Return up to `limit` bytes of a file whose encoding is unknown, or no bytes if it cannot be read."""
        with contextlib.suppress(OSError):
            if self.is_file(path):
                with open(path, "rb") as file:
                    return file.read(limit)
        return b""

    def toml_of(self, path: Path, limit: int = _TEXT_LIMIT) -> dict[str, Any]:
        """Parse another tool's TOML settings. Return {} if they are invalid, which is for that tool to report."""
        try:
            return tomllib.loads(self.text_of(path, limit))
        except tomllib.TOMLDecodeError:
            return {}


def is_gone(path: str | Path) -> bool:
    """Return whether a file certainly does not exist. Return False if permissions prevent checking."""
    try:
        os.stat(path)
    except (OSError, ValueError) as error:
        return not isinstance(error, PermissionError)
    return False


def is_online_only(path: Path | os.DirEntry[str]) -> bool:
    """Return whether reading a file would make OneDrive or a similar service download it."""
    try:
        return bool(getattr(path.stat(), "st_file_attributes", 0) & _ONLINE_ONLY)
    except (OSError, ValueError):
        return False


def denied_at(path: Path) -> Path | None:
    """Return the file, or the folder above it, that the user may not read, if any."""
    for part in (path, *path.parents):
        if os.path.exists(part):
            return None if os.access(part, os.R_OK | os.X_OK if os.path.isdir(part) else os.R_OK) else part
    return None


def real_path(path: str | Path) -> Path:
    """Resolve a path's links without recording it. The links in a footprint are watched along with their targets."""
    return Path(os.path.realpath(path))


class _UnwatchedDisk(Disk):
    def note(self, path: str | Path) -> None:
        pass

    def note_code_in(self, folder: Path, limit: int = ENTRY_LIMIT) -> list[os.DirEntry[str]]:
        return entries_of(folder, limit)

    def stamp(self, path: str | Path) -> Stamp | None:
        return stamp_of(path)


UNWATCHED: Disk = _UnwatchedDisk()
"""A `Disk` that records nothing. Use it for /proc and /sys, for a package's records (which change only with their
folder), and for data that only feeds advice. Checks and framework code must not use it."""
