"""A bounded search of project folders for environments."""

import contextlib
import os
import re
import stat
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import psutil

from cudacanary.system.disk import Disk
from cudacanary.system.host import Host

FOLDER_LIMIT = 4000
# A folder with more is a data set, and environments are not kept among the files of one.
_ENTRY_LIMIT = 1000
_MARKERS = {"pyvenv.cfg", "conda-meta", "python.exe", "Scripts"}
_HIDDEN_BUT_WANTED = re.compile(r"\.((?!pyenv).*env.*|conda|pixi)")
_SKIPPED = {
    *("node_modules", "__pycache__", "site-packages", "pkgs", "snap", "AppData", "Music", "Pictures", "Videos"),
    *("Windows", "Users", "ProgramData", "Program Files", "Program Files (x86)", "$Recycle.Bin", "$RECYCLE.BIN"),
}
_REMOTE_FILE_SYSTEMS = ("nfs", "cifs", "smb", "9p", "fuse.", "autofs", "davfs")


def search_projects(root: Path, depth: int, host: Host, disk: Disk) -> Iterator[Path]:
    """Folders that may be environments, the shallowest first. It follows no link, and enters no remote mount."""
    # On Windows a remote folder is a drive or a link, and listing the drives would wake them.
    mounts = [] if host.windows else psutil.disk_partitions(all=True)
    remote = {mount.mountpoint for mount in mounts if mount.fstype.startswith(_REMOTE_FILE_SYSTEMS)}
    queue = [(root, depth)]
    for folder, remaining in islice(queue, FOLDER_LIMIT):
        disk.note(folder)
        entries: list[os.DirEntry[str]] = []
        with contextlib.suppress(OSError, ValueError), os.scandir(folder) as listing:
            entries = sorted(islice(listing, _ENTRY_LIMIT), key=lambda entry: entry.name)
        if markers := _MARKERS & {entry.name for entry in entries}:
            yield folder
            if markers != {"Scripts"}:
                entries = [entry for entry in entries if entry.name == "envs"]
        for entry in entries:
            # These hold environments, and are not a level of the user's own making.
            cost = 0 if entry.name in (".pixi", ".direnv", "envs") else 1
            if remaining >= max(cost, 1) and _is_worth_entering(entry) and entry.path not in remote:
                queue.append((Path(entry.path), remaining - cost))


def _is_worth_entering(entry: os.DirEntry[str]) -> bool:
    if entry.name in _SKIPPED or (entry.name.startswith(".") and not _HIDDEN_BUT_WANTED.fullmatch(entry.name)):
        return False
    try:
        tag = getattr(entry.stat(follow_symlinks=False), "st_reparse_tag", 0) if os.name == "nt" else 0
        return entry.is_dir(follow_symlinks=False) and tag != getattr(stat, "IO_REPARSE_TAG_MOUNT_POINT", None)
    except OSError:
        return False
