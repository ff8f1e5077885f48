"""Which folders are on the network, by Linux's table of mounts."""

import os
import re
from pathlib import Path

from cudacanary.system.disk import UNWATCHED

_REMOTE = ("nfs", "cifs", "smb", "9p", "fuse.", "autofs", "davfs", "lustre", "gpfs", "beegfs", "ceph", "afs", "panfs")


def mounts() -> dict[str, bool]:
    """For each mount point, whether it is remote. psutil knows too, but `status` cannot wait for its import."""
    rows = (line.split() for line in UNWATCHED.text_of(Path("/proc/self/mounts")).splitlines())
    return {_unescaped(row[1]): row[2].startswith(_REMOTE) for row in rows if len(row) > 2}


def is_remote(path: Path) -> bool:
    real, table = Path(os.path.realpath(path)), mounts()
    return next((table[str(folder)] for folder in (real, *real.parents) if str(folder) in table), False)


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)
