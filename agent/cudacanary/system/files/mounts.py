"""Detect network folders, and list a Windows machine's drives."""

import ctypes
import os
import string
import sys
from pathlib import Path

import psutil

from cudacanary.system.files.disk import real_path

_REMOTE = ("nfs", "cifs", "smb", "9p", "fuse.", "autofs", "davfs", "lustre", "gpfs", "beegfs", "ceph", "afs", "panfs")
_DRIVE_FIXED, _DRIVE_REMOTE = 3, 4


def mounts() -> dict[str, bool]:
    """Return whether each of Linux's mount points is remote."""
    partitions = [] if sys.platform == "win32" else psutil.disk_partitions(all=True)
    return {each.mountpoint: each.fstype.startswith(_REMOTE) for each in partitions}


def is_remote(path: Path) -> bool:
    real, table = real_path(path), mounts()
    return next((table[str(folder)] for folder in (real, *real.parents) if str(folder) in table), False)


def is_on_a_share(path: Path) -> bool:
    """Return whether a Windows path is on a network share, without contacting the server, which might hang."""
    return bool(path.drive) and (path.drive.startswith("\\\\") or _drive_type(path.anchor) == _DRIVE_REMOTE)


def fixed_drives() -> list[Path]:
    """Return Windows' fixed drives, without removable ones, shares, or those that hold Linux, like Wine's Z:."""
    roots = (f"{letter}:\\" for letter in string.ascii_uppercase)
    return [Path(root) for root in roots if _drive_type(root) == _DRIVE_FIXED and not os.path.exists(f"{root}proc")]


def _drive_type(root: str) -> int:
    if sys.platform == "win32":
        return int(ctypes.windll.kernel32.GetDriveTypeW(root))
    return 0
