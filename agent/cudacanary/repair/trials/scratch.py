"""Temporary folders for copies. Each has a lock and a record in the state folder, so leftovers can be found."""

import contextlib
import os
import re
import secrets
import shutil
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

import filelock

from cudacanary.system.files.disk import UNWATCHED, real_path
from cudacanary.system.files.folders import PRIVATE, Folders

_NAME = ".cudacanary-{}"
_SHORT_PATH = 30


@contextlib.contextmanager
def scratch_folder(folders: Folders, near: Path) -> Iterator[Path]:
    """Yield an empty temporary folder, on the same file system as `near` if possible, so that hard links work."""
    folders.create_state()
    folders.rehearsals.mkdir(mode=PRIVATE, exist_ok=True)
    remove_leftovers(folders)
    id, parent = secrets.token_hex(3), folders.rehearsals
    if sys.platform == "win32":  # TensorFlow's deepest files leave little of the 260 characters that a path may have
        parent = min(parent, Path.home(), key=lambda place: len(str(place)))
    is_too_deep = sys.platform == "win32" and len(str(near.parent)) > max(len(str(parent)), _SHORT_PATH)
    device = near.stat().st_dev
    is_nearer = parent.stat().st_dev != device and near.parent.stat().st_dev == device
    if is_nearer and not is_too_deep and os.access(near.parent, os.W_OK):
        parent = near.parent
    folder = parent / _NAME.format(id)
    try:
        with filelock.FileLock(folders.rehearsals / f"{id}.lock", mode=0o600):
            (folders.rehearsals / f"{id}.path").write_bytes(str(folder).encode(errors="surrogateescape"))
            folder.mkdir(mode=PRIVATE)
            yield real_path(folder)
    finally:
        remove_leftovers(folders)


def remove_leftovers(folders: Folders) -> None:
    claims = (re.fullmatch(r"([0-9a-f]{6})\.(lock|path)", name) for name in UNWATCHED.names_in(folders.rehearsals))
    for id in {match[1] for match in claims if match}:
        lock, claim = folders.rehearsals / f"{id}.lock", folders.rehearsals / f"{id}.path"
        with contextlib.suppress(filelock.Timeout, OSError):
            with filelock.FileLock(lock, mode=0o600).acquire(timeout=0):
                folder = Path(UNWATCHED.text_of(claim))
                if folder.name == _NAME.format(id) and os.path.lexists(folder):
                    _remove_tree(folder)
                claim.unlink(missing_ok=True)
            lock.unlink(missing_ok=True)


def _remove_tree(folder: Path) -> None:
    if sys.platform == "win32":  # Windows cannot delete read-only files. None of them is a link to the original
        for parent, _, names in os.walk(folder):
            for name in names:
                with contextlib.suppress(OSError):
                    os.chmod(os.path.join(parent, name), stat.S_IWRITE)
    shutil.rmtree(folder)
