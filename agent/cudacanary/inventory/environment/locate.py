"""Recognise a Python environment from its files."""

import os
import re
from pathlib import Path

from cudacanary.errors import CanaryError
from cudacanary.inventory.environment import Environment, is_isolated, posix_layout, windows_layout
from cudacanary.system.footprint import names_in
from cudacanary.text import listing

_INTERPRETER = re.compile(r"python(\d(\.\d+t?)?)?|pythonw?\.exe", re.IGNORECASE)


def locate(path: Path) -> Environment:
    """The environment that a prefix, an interpreter or a project folder stands for."""
    if found := environment_at(path):
        return found
    if not os.path.lexists(path):
        raise CanaryError(f"{path} does not exist")
    if os.path.isdir(path) and not os.access(path, os.R_OK | os.X_OK):
        raise CanaryError(f"{path} cannot be read: permission denied")
    inside = environments_in_project(path)
    if len(inside) > 1:
        raise CanaryError(f"{path} holds several environments; name one: {listing(e.id for e in inside)}")
    if not inside:
        raise CanaryError(f"{path} is not a Python environment, an interpreter or a folder that holds one")
    return inside[0]


def environments_in_project(project: Path) -> list[Environment]:
    folders = [parent / name for parent in (project, project / ".pixi/envs") for name in names_in(parent)]
    found = (environment_at(folder) for folder in folders if is_isolated(folder))
    return list(dict.fromkeys(filter(None, found)))


def environment_at(path: Path) -> Environment | None:
    """For a prefix or an interpreter. A venv counts even when its interpreter is gone."""
    if os.path.isdir(path):
        prefix = Path(os.path.realpath(path))
        return windows_layout.from_prefix(prefix) or posix_layout.from_prefix(prefix)
    if not _INTERPRETER.fullmatch(path.name) or not os.path.lexists(path):
        return None
    on_windows = path.suffix.lower() == ".exe"
    return windows_layout.from_interpreter(path) if on_windows else posix_layout.from_interpreter(path)


def is_away(id: str) -> bool:
    """Gone with all that was around it, as on a drive that is unplugged. It may be back as it was."""
    return not names_in(Path(id).parent)
