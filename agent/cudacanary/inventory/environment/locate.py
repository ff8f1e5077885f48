"""Recognise a Python environment from its files, as Linux and Windows lay them out."""

import os
import re
from pathlib import Path

from cudacanary.errors import CanaryError
from cudacanary.inventory.environment import Environment, is_isolated, stated_version, venv_config
from cudacanary.messages import listing, say
from cudacanary.system.files.disk import UNWATCHED, is_online_only
from cudacanary.text import dotted, numbers_in

_INTERPRETER = re.compile(r"python(\d(\.\d+t?)?)?|pythonw?\.exe", re.IGNORECASE)
_TAGGED = re.compile(r"python(\d\.\d+t?)")
PYTHON_DLL = re.compile(r"python(\d)(\d+)\.dll", re.IGNORECASE)
_CONDA_RECORD = re.compile(r"python-(\d)\.(\d+)\..*\.json")


# MERGED Recognise a Python environment from its files.
def locate(path: Path) -> Environment:
    """The environment that a prefix, an interpreter or a project folder stands for."""
    if found := environment_at(path):
        return found
    if not os.path.lexists(path):
        raise CanaryError(say("{path} does not exist", path=path))
    if os.path.isdir(path) and not os.access(path, os.R_OK | os.X_OK):
        raise CanaryError(say("{path} cannot be read: permission denied", path=path))
    inside = environments_in_project(path) or _pythons_in_app(path)
    if len(inside) > 1:
        raise CanaryError(
            say(
                "{path} holds several environments; name one: {ids}", path=path, ids=listing(each.id for each in inside)
            )
        )
    if not inside:
        raise CanaryError(
            say("{path} is not a Python environment, an interpreter or a folder that holds one", path=path)
        )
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
        return _windows_from_prefix(prefix) or _posix_from_prefix(prefix)
    if not _INTERPRETER.fullmatch(path.name) or not os.path.lexists(path):
        return None
    on_windows = path.suffix.lower() == ".exe"
    return _windows_from_interpreter(path) if on_windows else _posix_from_interpreter(path)


def is_in_the_cloud(place: Path) -> bool:
    """Whether an environment's files are online only, so that a look at them would download gigabytes."""
    is_interpreter = place.suffix.lower() == ".exe"  # as PATH, the registry and Jupyter name an environment
    return any(map(is_online_only, [place] if is_interpreter else [place / "pyvenv.cfg", place / "python.exe"]))


def is_away(id: str) -> bool:
    """Whether an environment is gone with all that was around it, as on a drive that is unplugged and may return."""
    return not UNWATCHED.names_in(Path(id).parent)


# MERGED Python environments as Linux lays them out.
def _posix_from_interpreter(path: Path) -> Environment | None:
    # A venv's interpreter is a link to its base, so look beside the link before following it.
    for python in (Path(os.path.realpath(path.parent), path.name), Path(os.path.realpath(path))):
        if is_isolated(python.parent.parent):
            return _posix_from_prefix(python.parent.parent)
    return _system(python)


def _posix_from_prefix(prefix: Path) -> Environment | None:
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


# MERGED Python environments as Windows lays them out.
def _windows_from_interpreter(path: Path) -> Environment | None:
    folder = Path(os.path.realpath(path.parent))
    return (_windows_from_prefix(folder.parent) if folder.name.lower() == "scripts" else None) or _windows_from_prefix(
        folder
    )


def _windows_from_prefix(prefix: Path) -> Environment | None:
    scripts = prefix / "Scripts"
    if os.path.isdir(scripts) and (config := venv_config(prefix) or _old_virtualenv(prefix)):
        tag = dotted(numbers_in(stated_version(config))[:2]) or tag_in(scripts) or tag_in(Path(config.get("home", "")))
        return Environment(prefix, scripts / "python.exe", "venv", tag, config) if tag else None
    python = prefix / "python.exe"
    if os.path.isdir(prefix / "conda-meta") and (os.path.exists(python) or os.path.isdir(prefix / "DLLs")):
        tag = tag_in(prefix) or _tag(_CONDA_RECORD, prefix / "conda-meta")
        return Environment(prefix, python, "conda", tag) if tag else None
    tag = tag_in(prefix) if os.path.isfile(python) and prefix.name.lower() != "scripts" else None
    return Environment(prefix, python, "system", tag) if tag else None


def tag_in(folder: Path) -> str | None:
    """The version of the Python DLL in a folder."""
    return _tag(PYTHON_DLL, folder) if folder.is_absolute() else None


def real_program(environment: Environment) -> Path:
    """The Python that really runs. Since 3.7.2 a venv holds only a launcher, which starts its base's."""
    is_launcher = environment.kind == "venv" and not tag_in(environment.python.parent)
    return environment.base_prefix / "python.exe" if is_launcher else environment.python


def _tag(pattern: re.Pattern[str], folder: Path) -> str | None:
    matches = filter(None, map(pattern.fullmatch, UNWATCHED.names_in(folder)))
    return max((f"{match[1]}.{match[2]}" for match in matches), key=numbers_in, default=None)


def _old_virtualenv(prefix: Path) -> dict[str, str]:
    """What pyvenv.cfg would say, for a virtualenv before version 20, which wrote none."""
    if not (home := UNWATCHED.text_of(prefix / "Lib/orig-prefix.txt").strip()):
        return {}
    shared = not os.path.exists(prefix / "Lib/no-global-site-packages.txt")
    return {"home": home, "include-system-site-packages": str(shared).lower()}
