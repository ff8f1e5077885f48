"""Python environments as Linux lays them out."""

import os
import re
from pathlib import Path

from cudacanary.inventory.environment import Environment, is_isolated, stated_version, venv_config
from cudacanary.system.disk import UNWATCHED
from cudacanary.text import numbers_in

_TAGGED = re.compile(r"python(\d\.\d+t?)")


def from_interpreter(path: Path) -> Environment | None:
    # A venv's interpreter is a link to its base, so look beside the link before following it.
    for python in (Path(os.path.realpath(path.parent), path.name), Path(os.path.realpath(path))):
        if is_isolated(python.parent.parent):
            return from_prefix(python.parent.parent)
    return _system(python)


def from_prefix(prefix: Path) -> Environment | None:
    python = prefix / "bin/python"
    if os.path.isfile(prefix / "pyvenv.cfg"):
        config = venv_config(prefix)
        tag = _library_tag(prefix, python, stated_version(config))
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
    folders = [prefix / lib / name for lib in ("lib", "lib64") for name in UNWATCHED.names_in(prefix / lib)]
    tags = [m[1] for path in folders if (m := _TAGGED.fullmatch(path.name)) and not os.path.islink(path)]
    wanted = (numbers_in(interpreter_tag(python) or ""), numbers_in(stated)[:2])

    def rank(tag: str) -> tuple[object, ...]:
        return (*(numbers_in(tag) == version for version in wanted), tag == interpreter_tag(python), numbers_in(tag))

    return max(tags, key=rank, default=None)


def interpreter_tag(python: Path) -> str | None:
    """The version in the name of the real file."""
    match = _TAGGED.match(os.path.basename(os.path.realpath(python)))
    return match[1] if match else None
