"""A throwaway mirror of a project, in which a program can read all that it usually does, and write its results."""

import contextlib
import os
import shutil
from itertools import islice
from pathlib import Path

from cudacanary.system.fence import link_to
from cudacanary.system.files.disk import is_online_only, real_path

_LARGEST_COPY, _LARGEST_CODE, _MOST_BYTES = 1 << 20, 50 << 20, 200 << 20
# A folder with more entries is a data set, and gets a single link.
_MOST_IN_A_FOLDER, _MOST_ENTRIES = 2000, 20_000
# Python looks for a script's neighbours beside the real file, so code is always copied.
_CODE = (".py", ".pyw", ".ipynb")
_NEVER_WRITTEN = (".git", "node_modules")


def make_mirror(project: Path, around: Path) -> Path:
    """Mirror a project inside `around`, which stands for its parent folder. Return the mirror.

    Small files are copies, the shallowest first. Large files, and whatever is beyond the limits, are links.
    """
    around.mkdir()
    for entry in _entries(project.parent)[:_MOST_IN_A_FOLDER]:
        if entry.name != project.name:
            with contextlib.suppress(OSError):
                link_to(entry.path, str(around / entry.name))
    mirror, bytes_left, entries_left = around / project.name, _MOST_BYTES, _MOST_ENTRIES
    waiting = [project]
    for folder in waiting:
        target = mirror / folder.relative_to(project)
        entries = _entries(folder, whole=folder == project)
        if folder != project and (
            len(entries) > min(_MOST_IN_A_FOLDER, entries_left) or _is_read_only(folder, entries)
        ):
            link_to(str(folder), str(target))
            continue
        target.mkdir()
        entries_left -= len(entries)
        for entry in (each for each in entries if each.name != "__pycache__"):
            copy = str(target / entry.name)
            with contextlib.suppress(OSError):  # the program could not read it either
                if (real := real_path(entry.path)) != Path(entry.path):
                    link_to(str(mirror / real.relative_to(project) if project in real.parents else real), copy)
                elif entry.is_dir():
                    waiting.append(Path(entry.path))
                elif _is_copied(entry, bytes_left):
                    shutil.copy2(entry.path, copy)
                    bytes_left -= entry.stat().st_size
                else:
                    link_to(entry.path, copy)
    return mirror


def _entries(folder: Path, *, whole: bool = False) -> list[os.DirEntry[str]]:
    with contextlib.suppress(OSError), os.scandir(folder) as listing:
        return list(listing if whole else islice(listing, _MOST_IN_A_FOLDER + 1))
    return []


def _is_read_only(folder: Path, entries: list[os.DirEntry[str]]) -> bool:
    """Return whether no program should write in a folder, as in an environment."""
    return folder.name in _NEVER_WRITTEN or any(entry.name in ("pyvenv.cfg", "conda-meta") for entry in entries)


def _is_copied(entry: os.DirEntry[str], bytes_left: int) -> bool:
    largest = _LARGEST_CODE if entry.name.endswith(_CODE) else min(_LARGEST_COPY, bytes_left)
    return entry.is_file() and entry.stat().st_size <= largest and not is_online_only(entry)
