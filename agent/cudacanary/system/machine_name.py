"""Tell apart the machines that share one home folder, as a cluster's do."""

import contextlib
import os
from pathlib import Path

from cudacanary.system.disk import UNWATCHED
from cudacanary.system.mounts import is_remote


def in_container(root: Path = Path("/")) -> bool:
    return any(os.path.exists(root / marker) for marker in (".dockerenv", "run/.containerenv"))


def machine_name(shared: Path) -> str:
    """This machine's name among those that use a folder."""
    id = UNWATCHED.text_of(Path("/etc/machine-id")).strip()[:12]
    # The nodes of a cluster can boot one image with one id. A laptop or a container keeps no one host name.
    if is_remote(shared) or not (id or in_container()):
        import platform

        return f"{platform.node()}-{id}".replace("/", "-")
    return id or "container"


def is_anothers(history: Path) -> bool:
    """Whether a history that names no machine is a GPU node's, while this is a node without a GPU."""
    if not history.exists() or not is_remote(history):
        return False
    vendors = (UNWATCHED.text_of(file).strip() for file in Path("/sys/bus/pci/devices").glob("*/vendor"))
    if "0x10de" in vendors:
        return False
    import sqlite3

    had_gpu = """SELECT 1 FROM states WHERE snapshot LIKE '%"gpus": ["%'"""
    try:
        with contextlib.closing(sqlite3.connect(f"{history.as_uri()}?mode=ro", uri=True)) as database:
            return bool(database.execute(had_gpu).fetchone())
    except sqlite3.Error:
        return False
