"""Tell a moved environment from a new one that was created at the same path."""

import contextlib
import hashlib
import os
from pathlib import Path

from cudacanary.inventory.environment import Environment
from cudacanary.inventory.environment.locate import environment_at
from cudacanary.system.files.disk import UNWATCHED

EnvironmentIdentity = tuple[str, ...]
"""Marks that an environment gets at creation and keeps when it is renamed. Empty if none is known.

A mark can change later, as when `python -m venv` is run again, so one mark in common is enough for a match.
"""


def identity_of(environment: Environment) -> EnvironmentIdentity:
    prefix = environment.prefix
    with contextlib.suppress(OSError):
        if environment.kind == "venv":
            settings = os.stat(prefix / "pyvenv.cfg")
            library = os.stat(prefix / ("Lib" if environment.windows else "lib"))
            return f"settings {settings.st_mtime_ns}", f"library {library.st_ctime_ns}"
        if environment.kind == "conda":
            first_lines = UNWATCHED.text_of(prefix / "conda-meta/history", 4096).splitlines()[:2]
            if first_lines and first_lines[0].startswith("==>"):  # when it was created, and by which command
                return (f"created {hashlib.sha256(ascii(first_lines).encode()).hexdigest()[:16]}",)
            # pixi writes no such history, so use the times of the package records: some survive any upgrade.
            times = {record.stat().st_mtime_ns for record in prefix.glob("conda-meta/*.json")} if first_lines else ()
            return tuple(f"record {time}" for time in sorted(times))
        if environment.windows:  # a portable app's files have the times of its archive
            folder = os.stat(prefix)
            return f"folder {folder.st_ino}", f"made {folder.st_ctime_ns}"
    return ()


def identity_at(id: str) -> EnvironmentIdentity:
    environment = environment_at(Path(id))
    return identity_of(environment) if environment else ()


def identities_match(one: EnvironmentIdentity, other: EnvironmentIdentity) -> bool:
    return not set(one).isdisjoint(other)


def is_same_environment(id: str, marks: EnvironmentIdentity, old_id: str, old_marks: EnvironmentIdentity) -> bool:
    """Return whether the environment at `id` is the one that was seen at `old_id`, rather than a copy or a new one."""
    if id == old_id:
        return identities_match(marks, old_marks) or not (marks and old_marks)
    return identities_match(marks, old_marks) and not identities_match(identity_at(old_id), old_marks)
