"""Whether an installer is at work on an environment. Half-way through, everything looks broken."""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil
from msgspec import Struct
from msgspec.structs import replace

from cudacanary.inventory.environment import pixi_project
from cudacanary.inventory.environment.locate import environment_at
from cudacanary.system.files.disk import UNWATCHED

_PYTHON = re.compile(r"(python|pypy)[\d.]*[tw]?")
_TOOLS = {"pip", "uv", "conda", "mamba", "micromamba", "poetry", "pdm", "pipenv", "pixi"}
_WRITING_VERBS = {"install", "uninstall", "reinstall", "sync", "add", "remove", "update", "upgrade", "create"}
# These change the driver and the system's libraries under every environment. drvinst installs Windows' drivers.
_SYSTEM_INSTALLERS = {"dpkg", "pacman", "dnf", "dnf5", "zypper", "nvidia-installer", "drvinst"}
# What Poetry, PDM and Pipenv call an environment that lies apart from its project.
_HASHED_NAME = re.compile(r"-[\w-]{8}(-(py)?\d\.\d+)?$")
_PIXIS_MARKER = "conda-meta/.pixi-environment-fingerprint"


class Activity(Struct, frozen=True):
    """One running installer, and the clues to where it writes."""

    tool: str
    prefixes: tuple[Path, ...] = ()
    name: str | None = None
    project: Path | None = None
    everywhere: bool = False
    """Whether it is the system's, and changes the driver or the libraries under every environment."""
    hides_target: bool = False
    """Whether it may keep its environment under a name that only it can work out, as Poetry does."""
    deleting: tuple[Path, ...] = ()
    is_own: bool = False
    """Whether this user runs it."""
    syncs_project: bool = False
    """Whether its command is one that changes the project's own environment."""

    @property
    def vouches_for(self) -> tuple[Path, ...]:
        """The environments that the user has certainly told it to change, whose Python it runs anyway."""
        in_project = [self.project / ".venv"] if self.project and self.syncs_project else []
        return (self.prefixes or tuple(in_project)) if self.is_own else ()

    def touches(self, prefix: Path) -> bool:
        """Whether it may change how an environment works."""
        return self.everywhere or self.hides_target or self.writes_in(prefix)

    def writes_in(self, prefix: Path) -> bool:
        """Whether it may be changing an environment's own files."""
        in_project = self.project is not None and any(
            folder in (self.project, *self.project.parents) for folder in _projects_of(prefix)
        )
        is_named = prefix in self.prefixes or prefix.name == self.name
        may_be_hidden = self.hides_target and bool(_HASHED_NAME.search(prefix.name))
        return is_named or in_project or may_be_hidden or any(map(prefix.is_relative_to, self.deleting))


def _projects_of(prefix: Path) -> list[Path]:
    if project := pixi_project(prefix):
        return [project]
    return [prefix.parent] if prefix.name == ".venv" else []


def running_installers() -> list[Activity]:
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            name = _tool_name(_program_of(process))
            if name in _SYSTEM_INSTALLERS or (name == "setup" and "nvidia" in process.exe().lower()):
                found.append(Activity(name, everywhere=True))
            elif name == "rm":  # a half-deleted environment looks as broken as a half-installed one
                paths = (Path(os.path.realpath(Path(process.cwd(), word))) for word in process.cmdline()[1:])
                found.append(Activity(name, deleting=tuple(paths)))
            elif (name in _TOOLS or _PYTHON.fullmatch(name)) and (activity := _activity(process)):
                found.append(replace(activity, is_own=sys.platform == "win32" or process.uids().real == os.getuid()))
    return found


def is_being_installed(prefix: Path) -> bool:
    """Whether an installer is at work on this very environment."""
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
        # It holds this file open for exactly as long as it writes, whichever subcommand it runs.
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
    """The environments of the project around a folder that pixi is writing, as `pixi run` and `pixi shell` may."""
    prefixes = (prefix for project in (folder, *folder.parents) for prefix in project.glob(".pixi/envs/*"))
    return tuple(prefix for prefix in prefixes if UNWATCHED.text_of(prefix / _PIXIS_MARKER) == "pixi:installing!")


def _tool_and_arguments(argv: Sequence[str]) -> tuple[str, Sequence[str]]:
    """The installer that a command line runs, and its arguments, also for `python -m pip` and `python .../pip`."""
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
