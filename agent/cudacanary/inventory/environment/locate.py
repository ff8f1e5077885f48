"""Recognise a Python environment from its files."""

import os
import re
from pathlib import Path

from cudacanary.errors import CanaryError
from cudacanary.inventory.environment import Environment, is_isolated, posix_layout, windows_layout
from cudacanary.sentences import environments as say
from cudacanary.sentences.lists import listing
from cudacanary.system.disk import UNWATCHED, is_online_only

_INTERPRETER = re.compile(r"python(\d(\.\d+t?)?)?|pythonw?\.exe", re.IGNORECASE)


def locate(path: Path) -> Environment:
    """The environment that a prefix, an interpreter or a project folder stands for."""
    if found := environment_at(path):
        return found
    if not os.path.lexists(path):
        raise CanaryError(say.DOES_NOT_EXIST(path=path))
    if os.path.isdir(path) and not os.access(path, os.R_OK | os.X_OK):
        raise CanaryError(say.PERMISSION_DENIED(path=path))
    inside = environments_in_project(path) or _pythons_in_app(path)
    if len(inside) > 1:
        raise CanaryError(say.HOLDS_SEVERAL(path=path, ids=listing(each.id for each in inside)))
    if not inside:
        raise CanaryError(say.NO_ENVIRONMENT_THERE(path=path))
    return inside[0]


def environments_in_project(project: Path) -> list[Environment]:
    folders = [parent / name for parent in (project, project / ".pixi/envs") for name in UNWATCHED.names_in(parent)]
    found = (environment_at(folder) for folder in folders if is_isolated(folder))
    return list(dict.fromkeys(filter(None, found)))


def _pythons_in_app(top: Path) -> list[Environment]:
    """A portable app's own Python, which lies a level or two down, as in python_embeded or system/python."""
    for pattern in ("*/python.exe", "*/*/python.exe"):
        if found := list(filter(None, map(environment_at, sorted(top.glob(pattern))))):
            return list(dict.fromkeys(found))
    return []


def environment_at(path: Path) -> Environment | None:
    """The environment of a prefix or an interpreter. A venv counts even when its interpreter is gone."""
    if os.path.isdir(path):
        prefix = Path(os.path.realpath(path))
        return windows_layout.from_prefix(prefix) or posix_layout.from_prefix(prefix)
    if not _INTERPRETER.fullmatch(path.name) or not os.path.lexists(path):
        return None
    on_windows = path.suffix.lower() == ".exe"
    return windows_layout.from_interpreter(path) if on_windows else posix_layout.from_interpreter(path)


def is_in_the_cloud(place: Path) -> bool:
    """Whether an environment's files are online only, so that a look at them would download gigabytes."""
    is_interpreter = place.suffix.lower() == ".exe"  # as PATH, the registry and Jupyter name an environment
    return any(map(is_online_only, [place] if is_interpreter else [place / "pyvenv.cfg", place / "python.exe"]))


def is_away(id: str) -> bool:
    """Whether an environment is gone with all that was around it, as on a drive that is unplugged and may return."""
    return not UNWATCHED.names_in(Path(id).parent)
