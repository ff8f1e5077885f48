"""Detect an installer, or anything else, that is changing an environment right now."""

import contextlib
import heapq
import os
import re
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import psutil
from msgspec import Struct
from msgspec.structs import replace

from cudacanary.inventory.environment import Environment, pixi_project
from cudacanary.inventory.environment.locate import environment_at
from cudacanary.system.files.disk import BINARY_NAME, UNWATCHED, real_path, stamp_of

_PYTHON = re.compile(r"(python|pypy)[\d.]*[tw]?")
_TOOLS = {"pip", "uv", "conda", "mamba", "micromamba", "poetry", "pdm", "pipenv", "pixi"}
_WRITING_VERBS = {"install", "uninstall", "reinstall", "sync", "add", "remove", "update", "upgrade", "create"}
# These change the driver and the system's libraries under every environment. drvinst installs Windows' drivers.
_SYSTEM_INSTALLERS = {"dpkg", "pacman", "dnf", "dnf5", "zypper", "nvidia-installer", "drvinst"}
# The suffix that Poetry, PDM and Pipenv give an environment kept outside its project.
_HASHED_NAME = re.compile(r"-[\w-]{8}(-(py)?\d\.\d+)?$")
_PIXI_MARKER = "conda-meta/.pixi-environment-fingerprint"
# Not the prefix itself, which can be a busy project folder or hold other environments.
_PARTS = ("bin", "lib", "include", "share", "conda-meta", "Lib", "Library", "Scripts", "DLLs")
# On a local disk the whole search takes a few tenths of a second.
_SEARCH_LIMIT_S = 3


class Activity(Struct, frozen=True):
    """One running installer, and the clues to where it writes."""

    tool: str
    prefixes: tuple[Path, ...] = ()
    name: str | None = None
    project: Path | None = None
    everywhere: bool = False
    """Whether this is a system installer, which changes the driver or libraries for every environment."""
    hides_target: bool = False
    """Whether the tool may keep its environment under a name that only it can work out, as Poetry does."""
    deleting: tuple[Path, ...] = ()
    is_own: bool = False
    """Whether the current user runs the installer."""
    syncs_project: bool = False
    """Whether the command changes the project's own environment."""

    @property
    def trusted_prefixes(self) -> tuple[Path, ...]:
        """The environments that the user certainly told the installer to change. It runs their Python anyway."""
        in_project = [self.project / ".venv"] if self.project and self.syncs_project else []
        return (self.prefixes or tuple(in_project)) if self.is_own else ()

    def touches(self, prefix: Path) -> bool:
        """Return whether the installer may change how an environment works, or be hindered by a scan of it.

        uv and conda link one cached file into many environments, and Windows deletes no link to a file that is in use.
        """
        return sys.platform == "win32" or self.everywhere or self.hides_target or self.writes_in(prefix)

    def writes_in(self, prefix: Path) -> bool:
        """Return whether the installer may be changing an environment's own files."""
        owner = pixi_project(prefix) or (prefix.parent if prefix.name == ".venv" else None)
        in_project = self.project is not None and owner in (self.project, *self.project.parents)
        is_named = prefix in self.prefixes or prefix.name == self.name
        may_be_hidden = self.hides_target and bool(_HASHED_NAME.search(prefix.name))
        return is_named or in_project or may_be_hidden or any(map(prefix.is_relative_to, self.deleting))


def running_installers() -> list[Activity]:
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            name = _tool_name(_program_of(process))
            if name in _SYSTEM_INSTALLERS or (name == "setup" and "nvidia" in process.exe().lower()):
                found.append(Activity(name, everywhere=True))
            elif name == "rm":  # a half-deleted environment looks as broken as a half-installed one
                paths = (real_path(Path(process.cwd(), word)) for word in process.cmdline()[1:])
                found.append(Activity(name, deleting=tuple(paths)))
            elif (name in _TOOLS or _PYTHON.fullmatch(name)) and (activity := _activity(process)):
                found.append(replace(activity, is_own=sys.platform == "win32" or process.uids().real == os.getuid()))
    return found


def is_being_installed(prefix: Path) -> bool:
    """Return whether an installer may be writing to this environment's own files."""
    return any(installer.writes_in(prefix) for installer in running_installers())


def _program_of(process: psutil.Process) -> str:
    try:
        return process.name()
    except OSError:  # Wine lacks the call that psutil uses for this
        return "".join(process.cmdline()[:1])


def _activity(process: psutil.Process) -> Activity | None:
    argv = process.cmdline()
    tool, arguments = _tool_and_arguments(argv)
    if tool == "uv" and sys.platform == "win32":  # listing open files can hang there
        if arguments[:1] == ["run"] and not process.children():
            return Activity(tool, project=Path(process.cwd()))
    elif tool == "uv":
        # uv holds this file open for exactly as long as it writes, whichever subcommand it runs.
        locks = [Path(file.path).parent for file in process.open_files() if Path(file.path).name == ".lock"]
        if prefixes := tuple(lock for lock in locks if environment_at(lock)):
            return Activity(tool, prefixes)
    elif tool == "pixi" and (prefixes := _marked_by_pixi(Path(process.cwd()))):
        return Activity(tool, prefixes)
    words = [word for word in arguments if not word.startswith("-")]
    if not tool or not _WRITING_VERBS & set(words) or words[0] == "run":
        return None
    folder, variables = Path(process.cwd()), process.environ()

    def prefixes_of(*paths: str | None) -> tuple[Path, ...]:
        found = (environment_at(folder / path) for path in paths if path)
        return tuple(environment.prefix for environment in found if environment)

    if named := prefixes_of(*_values(arguments, "--python", "-p", "--prefix")):
        return Activity(tool, named)
    if tool == "pip":
        python = argv[0] if os.path.dirname(argv[0]) else shutil.which(argv[0], path=variables.get("PATH"))
        # On Windows pip.exe and a venv's python.exe are launchers, and both are in its Scripts folder.
        launcher = os.path.join(os.path.dirname(python), "python.exe") if python else None
        return Activity(tool, prefixes_of(python, launcher))
    if name := next(_values(arguments, "-n", "--name"), None):
        return Activity(tool, name=name)
    active = prefixes_of(*map(variables.get, ("VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT")))
    hides_target = tool in ("poetry", "pdm", "pipenv")
    syncs_project = tool in ("uv", "poetry", "pdm") and words[0] in _WRITING_VERBS
    return Activity(tool, active, project=folder, hides_target=hides_target, syncs_project=syncs_project)


def _marked_by_pixi(folder: Path) -> tuple[Path, ...]:
    """Return the environments that pixi is writing in the enclosing project, as even `pixi run` or `shell` may."""
    prefixes = (prefix for project in (folder, *folder.parents) for prefix in project.glob(".pixi/envs/*"))
    return tuple(prefix for prefix in prefixes if UNWATCHED.text_of(prefix / _PIXI_MARKER) == "pixi:installing!")


def _tool_and_arguments(argv: Sequence[str]) -> tuple[str, Sequence[str]]:
    """Return a command line's installer and its arguments, also for `python -m pip` and `python .../pip`."""
    if not argv or not _PYTHON.fullmatch(_tool_name(argv[0])):
        return _tool_name(argv[0]) if argv else "", argv[1:]
    for position, word in enumerate(argv[1:], 1):
        tool = "pip" if word == "-mpip" or word.endswith("__pip-runner__.py") else _tool_name(word)
        if tool in _TOOLS:
            return tool, argv[position + 1 :]
        if not word.startswith("-") and argv[position - 1] not in ("-W", "-X"):
            break
    return "", ()


def _tool_name(path: str) -> str:
    name = re.sub(r"(-script\.py|\.exe)$", "", re.split(r"[\\/]", path)[-1].lower())
    return re.sub(r"^pip[\d.]+$", "pip", name)


def _values(arguments: Sequence[str], *options: str) -> Iterator[str]:
    for word, following in zip(arguments, [*arguments[1:], ""], strict=True):
        option, equals, value = word.partition("=")
        if option in options:
            yield value if equals else following


def changed_within(seconds: float, environment: Environment) -> bool:
    """Return whether a folder or a binary in the environment was modified within the last `seconds`.

    No file is opened. The newest folders are searched first, since they lead to where the writing happens.
    """
    if environment.kind == "system" and not environment.windows:
        return False

    def is_recent(modified: float) -> bool:
        return abs(time.time() - modified) < seconds

    deadline = time.monotonic() + _SEARCH_LIMIT_S
    queue: list[tuple[float, str, tuple[str, ...]]] = [(-float("inf"), str(environment.prefix), _PARTS)]
    while queue and time.monotonic() < deadline:
        _, folder, only = heapq.heappop(queue)
        try:
            with os.scandir(folder) as listing:
                entries = [entry for entry in listing if (entry.name in only if only else _counts(entry))]
            for entry in entries:
                modified = os.lstat(entry).st_mtime  # on Windows the listing's own times lag behind
                if is_recent(modified):
                    return True
                if entry.is_dir(follow_symlinks=False):
                    heapq.heappush(queue, (-modified, entry.path, ()))
        except OSError:  # if the folder was just deleted, its nearest remaining parent shows that
            above = filter(None, map(stamp_of, (Path(folder), *Path(folder).parents)))
            if any(is_recent(stamp.modified_ns / 1e9) for stamp in islice(above, 1)):
                return True
    return False


def _counts(entry: os.DirEntry[str]) -> bool:
    """Return whether an entry's time matters. Binaries do: a large one takes seconds while no folder changes."""
    return entry.name != "__pycache__" and (entry.is_dir(follow_symlinks=False) or bool(BINARY_NAME.search(entry.name)))
