"""The one way to read a file or a folder. Each read is noted in a footprint first, so that a change to it is seen."""

import contextlib
import os
import stat
from pathlib import Path
from typing import Any

from cudacanary.system.footprint import ENTRY_LIMIT, Footprint, Stamp, code_listing, entries_of, stamp_of

# FILE_ATTRIBUTE_RECALL_ON_DATA_ACCESS
_ONLINE_ONLY = 0x400000
_TEXT_LIMIT = 4 << 20


class Disk:
    def __init__(self) -> None:
        self.footprint = Footprint()

    def note(self, path: str | Path) -> None:
        """Record a file that something else reads, or a folder whose list of names matters."""
        self.stamp(path)

    def note_code_in(self, folder: Path, limit: int = ENTRY_LIMIT) -> list[os.DirEntry[str]]:
        """Record one of the user's own folders, in which only what may be code matters. Returns its entries."""
        self.note(folder)
        entries = entries_of(folder, limit)
        self.footprint.code_listings.setdefault(os.fspath(folder), code_listing(entries))
        return entries

    def stamp(self, path: str | Path) -> Stamp | None:
        """The stamp that a path had when it was first noted."""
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
        """A folder's names in the system's order, or none where it cannot be listed."""
        self.note(folder)
        try:
            return os.listdir(folder)
        except (OSError, ValueError):
            return []

    def text_of(self, path: Path, limit: int = _TEXT_LIMIT) -> str:
        """The start of a text file, or nothing where it cannot be read."""
        if not self.is_file(path):  # opening a pipe would block
            return ""
        try:
            with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
                # A read sets its whole size aside first. The files in /proc state none.
                return file.read(min(limit, os.fstat(file.fileno()).st_size or 1 << 20))
        except OSError:
            return ""

    def bytes_of(self, path: Path, limit: int = _TEXT_LIMIT) -> bytes:
        """The same as `text_of`, for a file that may be in another encoding."""
        with contextlib.suppress(OSError):
            if self.is_file(path):
                with open(path, "rb") as file:
                    return file.read(limit)
        return b""

    def toml_of(self, path: Path, limit: int = _TEXT_LIMIT) -> dict[str, Any]:
        """Another tool's settings, or none where they are no TOML. That tool says what is wrong with them."""
        import tomllib  # `status` has no use for it

        try:
            return tomllib.loads(self.text_of(path, limit))
        except tomllib.TOMLDecodeError:
            return {}


def is_gone(path: str | Path) -> bool:
    """Whether a file is certainly not there. One behind a folder that the user may not enter is not."""
    try:
        os.stat(path)
    except (OSError, ValueError) as error:
        return not isinstance(error, PermissionError)
    return False


def is_online_only(path: Path | os.DirEntry[str]) -> bool:
    """Whether reading it would make OneDrive or its like download it."""
    try:
        return bool(getattr(path.stat(), "st_file_attributes", 0) & _ONLINE_ONLY)
    except (OSError, ValueError):
        return False


def denied_at(path: Path) -> Path | None:
    """The file itself, or the folder above it, that the user may not read."""
    for part in (path, *path.parents):
        if os.path.exists(part):
            return None if os.access(part, os.R_OK | os.X_OK if os.path.isdir(part) else os.R_OK) else part
    return None


def real_path(path: str | Path) -> Path:
    """A path with its links followed. It notes nothing: a footprint's links are watched with what they lead to."""
    return Path(os.path.realpath(path))


class _UnwatchedDisk(Disk):
    def note(self, path: str | Path) -> None:
        pass

    def note_code_in(self, folder: Path, limit: int = ENTRY_LIMIT) -> list[os.DirEntry[str]]:
        return entries_of(folder, limit)

    def stamp(self, path: str | Path) -> Stamp | None:
        return stamp_of(path)


UNWATCHED: Disk = _UnwatchedDisk()
"""Reads without noting. It is for /proc and /sys, for a package's records, which change only with the folder that
holds them, and for what serves only advice. Checks and recipes may not use it."""
