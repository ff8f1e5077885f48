"""What a diagnosis looked at, as it was just before it looked.

The same record tells whether the files held still during a scan, whether anything has moved
since, and which folders to watch.
"""

import os
import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from msgspec import Struct, field

from cudacanary.system.glance import glance

ENTRY_LIMIT = 20_000
"""How many entries of one of the user's own folders are looked at. One with more is a data set."""
_CODE_FILE = re.compile(r"(?i)\.(py[cdw]?|dll|exe|so[.\d]*|egg(-\w+)?)$|^pyvenv\.cfg$")


class Stamp(Struct, frozen=True):
    mode: int
    inode: int
    size: int
    modified_ns: int


def stamp_of(path: str | Path) -> Stamp | None:
    """A path's present stamp, or None where it is not there."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return Stamp(status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns)


def may_be_code(name: str, *, is_folder: bool) -> bool:
    """Whether an entry can be a module, a library or a part of an environment, unlike a job's logs and checkpoints."""
    return name != "__pycache__" if is_folder else bool(_CODE_FILE.search(name))


def entries_of(folder: str | Path, limit: int = ENTRY_LIMIT) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as listing:
            return list(islice(listing, limit))
    except (OSError, ValueError):
        return []


def code_listing(entries: Iterable[os.DirEntry[str]]) -> int:
    """A checksum of the names that may be code."""
    names = []
    for entry in entries:
        # A link counts unseen, since following one can hang.
        if may_be_code(entry.name, is_folder=entry.is_symlink() or entry.is_dir(follow_symlinks=False)):
            names.append(entry.name)
    return zlib.crc32(ascii(sorted(names)).encode())


class Footprint(Struct, frozen=True):
    stamps: dict[str, Stamp | None] = field(default_factory=dict)
    """In the order noted, which is also the order in which they deserve a watch."""
    code_listings: dict[str, int] = field(default_factory=dict)
    """The folders that jobs write in. Such a folder has moved only if its `code_listing` has."""

    def moved(self) -> bool:
        return any(True for _ in self.moved_paths())

    def moved_paths(self) -> Iterator[str]:
        for path, before in self.stamps.items():
            if before and glance(path) in ((before.modified_ns, before.size), (before.modified_ns, None)):
                continue
            if (now := stamp_of(path)) == before:
                continue
            is_same_folder = now and before and (now.mode, now.inode) == (before.mode, before.inode)
            if (
                is_same_folder
                and path in self.code_listings
                and self.code_listings[path] == code_listing(entries_of(path))
            ):
                self.stamps[path] = now  # so that it is listed again only after the next write
            else:
                yield path
