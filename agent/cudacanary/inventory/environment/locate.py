"""Find an environment from a path, and tell a moved one from a new one that was created at the same path."""

import contextlib
import hashlib
import os
import re
from pathlib import Path

from cudacanary.errors import CanaryError
from cudacanary.inventory.environment import Environment, is_isolated, stated_version, venv_config
from cudacanary.messages import listing, say
from cudacanary.system.files.disk import UNWATCHED, is_online_only, real_path
from cudacanary.text import dotted, numbers_in

_INTERPRETER = re.compile(r"python(\d(\.\d+t?)?)?|pythonw?\.exe", re.IGNORECASE)
_TAGGED = re.compile(r"python(\d\.\d+t?)")
PYTHON_DLL = re.compile(r"python(\d)(\d+)\.dll", re.IGNORECASE)
_CONDA_RECORD = re.compile(r"python-(\d)\.(\d+)\..*\.json")
EnvironmentIdentity = tuple[str, ...]
"""Marks that an environment gets at creation and keeps when it is renamed. Empty if none is known.

A mark can change later, as when `python -m venv` is run again, so one mark in common is enough for a match.
"""


def locate(path: Path) -> Environment:
    """Return the environment for a prefix, an interpreter or a project folder, or raise CanaryError."""
    if found := environment_at(path):
        return found
    if not os.path.lexists(path):
        raise CanaryError(say("{path} does not exist", path=path))
    if os.path.isdir(path) and not os.access(path, os.R_OK | os.X_OK):
        raise CanaryError(say("{path} cannot be read: permission denied", path=path))
    inside = _environments_in_project(path) or _pythons_in_app(path)
    if len(inside) > 1:
        ids = listing(each.id for each in inside)
        raise CanaryError(say("{path} holds several environments; name one: {ids}", path=path, ids=ids))
    if not inside:
        message = say("{path} is not a Python environment, an interpreter or a folder that holds one", path=path)
        raise CanaryError(message)
    return inside[0]


def environment_at(path: Path) -> Environment | None:
    """Return the environment of a prefix or an interpreter. A venv counts even when its interpreter is gone."""
    if os.path.isdir(path):
        prefix = real_path(path)
        return _windows_from_prefix(prefix) or _posix_from_prefix(prefix)
    if not _INTERPRETER.fullmatch(path.name) or not os.path.lexists(path):
        return None
    on_windows = path.suffix.lower() == ".exe"
    return _windows_from_interpreter(path) if on_windows else _posix_from_interpreter(path)


def is_in_the_cloud(place: Path) -> bool:
    """Return whether an environment's files are online-only, so that reading them would download gigabytes."""
    is_interpreter = place.suffix.lower() == ".exe"  # PATH, the registry and Jupyter list interpreters
    return any(map(is_online_only, [place] if is_interpreter else [place / "pyvenv.cfg", place / "python.exe"]))


def is_on_missing_drive(id: str) -> bool:
    """Return whether an environment's parent folder is missing or empty too, as on an unplugged drive."""
    return not UNWATCHED.names_in(Path(id).parent)


def interpreter_tag(python: Path) -> str | None:
    """Return the version in the interpreter's file name, after following links."""
    match = _TAGGED.match(os.path.basename(os.path.realpath(python)))
    return match[1] if match else None


def tag_in(folder: Path) -> str | None:
    """Return the version of the Python DLL in a folder."""
    return _tag(PYTHON_DLL, folder) if folder.is_absolute() else None


def real_program(environment: Environment) -> Path:
    """Return the python.exe that really runs. Since 3.7.2 a venv holds only a launcher for its base Python."""
    is_launcher = environment.kind == "venv" and not tag_in(environment.python.parent)
    return environment.base_prefix / "python.exe" if is_launcher else environment.python


def _environments_in_project(project: Path) -> list[Environment]:
    folders = [parent / name for parent in (project, project / ".pixi/envs") for name in UNWATCHED.names_in(parent)]
    found = (environment_at(folder) for folder in folders if is_isolated(folder))
    return list(dict.fromkeys(filter(None, found)))


def _pythons_in_app(top: Path) -> list[Environment]:
    """Find a portable app's own Python one or two levels down, as in python_embeded or system/python."""
    for pattern in ("*/python.exe", "*/*/python.exe"):
        if found := list(filter(None, map(environment_at, sorted(top.glob(pattern))))):
            return list(dict.fromkeys(found))
    return []


def _posix_from_interpreter(path: Path) -> Environment | None:
    # A venv's interpreter is a link to its base, so look beside the link before following it.
    for python in (real_path(path.parent) / path.name, real_path(path)):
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
        real = real_path(prefix / "bin" / name)
        if real.parent.parent == prefix and (found := _system(real)):
            return found
    return None


def _system(python: Path) -> Environment | None:
    prefix = python.parent.parent
    tag = _library_tag(prefix, python, "")
    if tag and os.path.isfile(python) and _has_stdlib(prefix, tag):
        return Environment(prefix, python, "system", tag)
    return None


def _has_stdlib(prefix: Path, tag: str) -> bool:
    return any(os.path.isfile(prefix / lib / f"python{tag}/os.py") for lib in ("lib64", "lib"))


def _library_tag(prefix: Path, python: Path, stated: str) -> str | None:
    """Return the X.Y of the lib/pythonX.Y in use: the interpreter's, else the `stated` one, else the newest."""
    folders = [prefix / lib / name for lib in ("lib", "lib64") for name in UNWATCHED.names_in(prefix / lib)]
    tags = [m[1] for path in folders if (m := _TAGGED.fullmatch(path.name)) and not os.path.islink(path)]
    wanted = (numbers_in(interpreter_tag(python) or ""), numbers_in(stated)[:2])

    def rank(tag: str) -> tuple[object, ...]:
        return (*(numbers_in(tag) == version for version in wanted), tag == interpreter_tag(python), numbers_in(tag))

    return max(tags, key=rank, default=None)


def _windows_from_interpreter(path: Path) -> Environment | None:
    folder = real_path(path.parent)
    venv = _windows_from_prefix(folder.parent) if folder.name.lower() == "scripts" else None
    return venv or _windows_from_prefix(folder)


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


def _tag(pattern: re.Pattern[str], folder: Path) -> str | None:
    matches = filter(None, map(pattern.fullmatch, UNWATCHED.names_in(folder)))
    return max((f"{match[1]}.{match[2]}" for match in matches), key=numbers_in, default=None)


def _old_virtualenv(prefix: Path) -> dict[str, str]:
    """Return the equivalent of pyvenv.cfg for a virtualenv older than version 20, which has no such file."""
    if not (home := UNWATCHED.text_of(prefix / "Lib/orig-prefix.txt").strip()):
        return {}
    shared = not os.path.exists(prefix / "Lib/no-global-site-packages.txt")
    return {"home": home, "include-system-site-packages": str(shared).lower()}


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
