"""The copies of a project's manifest and lock file that belong to a kept state."""

import contextlib
from pathlib import Path

from msgspec import Struct

from cudacanary.codec import from_json, to_json
from cudacanary.history.kept.manifest import Manifest
from cudacanary.inventory.project.lock import Lock, out_of_step
from cudacanary.system.files.folders import write_private


class ProjectFiles(Struct, frozen=True):
    manager: str
    manifest: str
    lock: str


def exact_text(path: Path) -> str | None:
    """Return a file's text with its own line endings, or None if it does not exist. Raises OSError."""
    try:
        return path.read_bytes().decode(errors="surrogateescape")
    except FileNotFoundError:
        return None


def kept_project_files(path: Path, lock: Lock) -> ProjectFiles | None:
    with contextlib.suppress(OSError, ValueError):
        return files if (files := from_json(ProjectFiles, path.read_bytes())).manager == lock.manager else None
    return None


def keep_project_files(path: Path, lock: Lock, state: Manifest) -> None:
    """Copy the project's files, unless the lock file is not the one that the state was installed from.

    A pull changes the lock file long before a sync installs it. Raises OSError.
    """
    now = ProjectFiles(lock.manager, exact_text(lock.manifest) or "", exact_text(lock.file) or "")
    locked, kept = lock.versions_in(now.lock), kept_project_files(path, lock)
    installed = {owner.key.name: owner.release.partition(" ")[0] for owner in state.owners}
    is_of_state = not out_of_step(locked, installed) and (
        not kept or lock.builds_in(kept.lock) == lock.builds_in(now.lock)
    )
    if locked and is_of_state and now != kept:
        write_private(path, to_json(now), durable=True)
