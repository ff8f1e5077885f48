"""Recognise a Python environment from its files."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from cudacanary.errors import CanaryError
from cudacanary.system.footprint import names_in, text_of
from cudacanary.text import listing, numbers_in

_GENERIC_NAMES = {".venv", "venv", ".env", "env", ".conda", ".virtualenv", "virtualenv"}
_INTERPRETER = re.compile(r"python(\d(\.\d+t?)?)?")
_TAGGED = re.compile(r"python(\d\.\d+t?)")


@dataclass(frozen=True)
class Environment:
    prefix: Path
    python: Path
    kind: Literal["venv", "conda", "system"]
    tag: str
    """The version that names its folders, such as 3.11 or 3.13t."""
    config: dict[str, str] = field(default_factory=dict, compare=False)
    """pyvenv.cfg."""

    @property
    def id(self) -> str:
        """One system prefix can hold several interpreters, each with its own packages."""
        return str(self.python if self.kind == "system" else self.prefix)

    @property
    def version(self) -> tuple[int, ...]:
        return numbers_in(self.tag)

    @property
    def name(self) -> str:
        if self.kind == "system" and self.prefix.name in ("usr", "local", ""):
            return self.python.name
        if self.prefix.parts[-3:-1] == (".pixi", "envs"):
            project = self.prefix.parents[2].name
            return project if self.prefix.name == "default" else f"{project}-{self.prefix.name}"
        if self.prefix.name in _GENERIC_NAMES:
            return self.prefix.parent.name or self.prefix.name
        return self.prefix.name

    @property
    def base_prefix(self) -> Path:
        if home := self.config.get("home"):
            return Path(self.config.get("base-prefix") or Path(home).parent)
        return self.prefix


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


def is_isolated(prefix: Path) -> bool:
    return os.path.isfile(prefix / "pyvenv.cfg") or os.path.isdir(prefix / "conda-meta")


def environment_at(path: Path) -> Environment | None:
    """For a prefix or an interpreter. A venv counts even when its interpreter is gone."""
    if os.path.isdir(path):
        return _from_prefix(Path(os.path.realpath(path)))
    if not _INTERPRETER.fullmatch(path.name) or not os.path.lexists(path):
        return None
    # A venv's interpreter is a link to its base, so look beside the link before following it.
    for python in (Path(os.path.realpath(path.parent), path.name), Path(os.path.realpath(path))):
        if is_isolated(python.parent.parent):
            return _from_prefix(python.parent.parent)
    return _system(python)


def _from_prefix(prefix: Path) -> Environment | None:
    python = prefix / "bin/python"
    if os.path.isfile(prefix / "pyvenv.cfg"):
        pairs = (line.partition("=") for line in text_of(prefix / "pyvenv.cfg").splitlines())
        config = {key.strip().lower(): value.strip() for key, _, value in pairs}
        tag = _library_tag(prefix, python, config.get("version") or config.get("version_info", ""))
        return Environment(prefix, python, "venv", tag, config) if tag else None
    if os.path.isdir(prefix / "conda-meta"):
        tag = _library_tag(prefix, python, "")
        return Environment(prefix, python, "conda", tag) if tag else None
    for name in ("python3", "python"):
        real = Path(os.path.realpath(prefix / "bin" / name))
        if real.parent.parent == prefix and (found := _system(real)):
            return found
    return None


def _system(python: Path) -> Environment | None:
    prefix = python.parent.parent
    tag = _library_tag(prefix, python, "")
    if tag and os.path.isfile(python) and os.path.isfile(_stdlib(prefix, tag) / "os.py"):
        return Environment(prefix, python, "system", tag)
    return None


def _stdlib(prefix: Path, tag: str) -> Path:
    wide = prefix / f"lib64/python{tag}"
    return wide if os.path.isfile(wide / "os.py") else prefix / f"lib/python{tag}"


def _library_tag(prefix: Path, python: Path, stated: str) -> str | None:
    """The lib/pythonX.Y that is in use: the interpreter's, else the stated one, else the newest."""
    folders = [prefix / lib / name for lib in ("lib", "lib64") for name in names_in(prefix / lib)]
    tags = [m[1] for path in folders if (m := _TAGGED.fullmatch(path.name)) and not os.path.islink(path)]
    wanted = (numbers_in(interpreter_tag(python) or ""), numbers_in(stated)[:2])

    def rank(tag: str) -> tuple[object, ...]:
        return (*(numbers_in(tag) == version for version in wanted), tag == interpreter_tag(python), numbers_in(tag))

    return max(tags, key=rank, default=None)


def interpreter_tag(python: Path) -> str | None:
    """The version in the name of the real file."""
    match = _TAGGED.match(os.path.basename(os.path.realpath(python)))
    return match[1] if match else None
