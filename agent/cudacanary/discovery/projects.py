"""A bounded search of project folders for environments."""

import heapq
import os
import re
import stat
import sys
from pathlib import Path
from typing import NamedTuple

from cudacanary.system.disk import Disk, is_online_only
from cudacanary.system.footprint import ENTRY_LIMIT
from cudacanary.system.host import Host
from cudacanary.system.mounts import mounts

FOLDER_LIMIT = 4000
# Once so many entries have been read, as in a data set, each further folder gets only a glance.
_ENTRY_BUDGET, _GLANCE = 200_000, 1000
_MARKERS = {"pyvenv.cfg", "conda-meta", "python.exe", "Scripts"}
_USUAL_NAMES = (".venv", "venv", ".env", "env", ".conda", ".pixi", "envs")
_HIDDEN_BUT_WANTED = re.compile(r"\.((?!pyenv).*env.*|conda|pixi)")
_SKIPPED = {
    *("node_modules", "__pycache__", "site-packages", "pkgs", "snap", "AppData", "Music", "Pictures", "Videos"),
    *("Windows", "Users", "ProgramData", "Program Files", "Program Files (x86)", "$Recycle.Bin", "$RECYCLE.BIN"),
}


class Search(NamedTuple):
    folders: list[Path]
    """Those that may be environments."""
    hit_limit: bool


def search_projects(root: Path, depth: int, host: Host, disk: Disk) -> Search:
    """It follows no link, and enters no remote mount."""
    # On Windows a remote folder is a drive or a link, and listing the drives would wake them.
    remote = {} if host.windows else mounts()
    found, is_cut, budget = [], False, _ENTRY_BUDGET
    # A folder's crowd is the product of the numbers of siblings on the way to it. A data set's folders thus come last.
    queue = [(1, root, depth)]
    for _ in range(FOLDER_LIMIT):
        if not queue:
            break
        crowd, folder, remaining = heapq.heappop(queue)
        limit = ENTRY_LIMIT if budget > 0 else _GLANCE
        entries = disk.note_code_in(folder, limit)
        budget -= len(entries)
        inner = {entry.name for entry in entries if _is_worth_entering(entry)} if remaining else set()
        if remaining and len(entries) == limit:
            is_cut = True
            inner.update(name for name in _USUAL_NAMES if os.path.isdir(folder / name))
        if markers := _MARKERS & {entry.name for entry in entries}:
            found.append(folder)
            if markers != {"Scripts"}:
                inner &= {"envs"}
        for name in inner:
            # These hold environments, and are not a level of the user's own making.
            cost = 0 if name in (".pixi", ".direnv", "envs") else 1
            if not remote.get(str(folder / name)):
                siblings = 1 if name in _USUAL_NAMES else len(inner)
                heapq.heappush(queue, (crowd * siblings, folder / name, remaining - cost))
    return Search(sorted(found, key=lambda folder: (len(folder.parts), folder)), is_cut or bool(queue))


def _is_worth_entering(entry: os.DirEntry[str]) -> bool:
    if entry.name in _SKIPPED or (entry.name.startswith(".") and not _HIDDEN_BUT_WANTED.fullmatch(entry.name)):
        return False
    try:
        if not entry.is_dir(follow_symlinks=False):
            return False
        if sys.platform == "win32":
            is_junction = entry.stat(follow_symlinks=False).st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT
            return not is_junction and not is_online_only(entry)
        return True
    except OSError:
        return False
