"""Choose the installer that manages a package, and build its non-interactive command for an action."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from cudacanary.errors import CanaryError
from cudacanary.installers.configuration import Configuration, through
from cudacanary.inventory.environment.syspath import python_flags
from cudacanary.inventory.inventory import Inventory
from cudacanary.messages import Message, Sentence, say
from cudacanary.model.culprits import Ecosystem
from cudacanary.model.fix import Action, Command, Pin, Tool, Verb
from cudacanary.model.policy import Mirrors
from cudacanary.system.files.disk import UNWATCHED
from cudacanary.system.processes.quoting import command_line

_PLAIN_SPEC = re.compile(r"\w[\w.+!=<>~,*\[\]-]*", re.ASCII)
_PLAIN_SOURCE = re.compile(r"\w[\w.+:/@%-]*", re.ASCII)
_CONDA_TOOLS = ("conda", "mamba", "micromamba")
_WINDOWS_PROGRAMS = ("Scripts", "Library/bin")
_OPTIONS = {Verb.INSTALL: (), Verb.RESTORE: ("--no-deps",), Verb.REINSTALL: ("--force-reinstall", "--no-deps")}
# uv hard-links files from its cache, so a file that was written to is damaged there too.
_UV_OPTIONS = _OPTIONS | {Verb.REINSTALL: ("--reinstall", "--no-deps", "--no-cache")}
# `pixi global install --force-reinstall` would drop the environment's other packages from the manifest.
_REINSTALL_PIXI_GLOBAL = Sentence(
    "pixi manages this environment, so delete {prefix}, with whatever pip added to it, and run: pixi global sync"
)


class ManualStep(Struct, frozen=True):
    """What the user has to do or know when cudacanary may not run a command."""

    message: Message


class Pip(Struct, frozen=True):
    python: str
    tool: Tool = Tool.PIP
    python_flags: tuple[str, ...] = ()
    mirrors: Mirrors = Mirrors()

    @property
    def _pip(self) -> tuple[str, ...]:
        return (self.python, *self.python_flags, "-m", "pip")

    def install_argv(self, *arguments: str) -> tuple[str, ...]:
        user = ["--user"] if self.tool is Tool.PIP_IN_USER_SITE else []
        return (*self._pip, "install", *user, *through(self.mirrors, arguments))

    def unpack_argv(self, pin: Pin, folder: Path) -> tuple[str, ...]:
        return self.install_argv(*_unpack_arguments(pin, folder), "--no-compile")

    def carry_out(self, action: Action) -> Command:
        if action.verb is Verb.REMOVE:
            return Command((*self._pip, "uninstall", "-y", *_names(action)), self.tool, action)
        return Command(self.install_argv(*_OPTIONS[action.verb], *install_arguments(action.pins)), self.tool, action)


class Uv(Struct, frozen=True):
    program: str
    python: str
    tool: Tool = Tool.UV
    mirrors: Mirrors = Mirrors()

    def install_argv(self, *arguments: str) -> tuple[str, ...]:
        return (self.program, "pip", "install", "--python", self.python, *through(self.mirrors, arguments))

    def unpack_argv(self, pin: Pin, folder: Path) -> tuple[str, ...]:
        return self.install_argv(*_unpack_arguments(pin, folder), "--no-cache")

    def carry_out(self, action: Action) -> Command:
        if action.verb is Verb.REMOVE:
            argv = (self.program, "pip", "uninstall", "--python", self.python, *_names(action))
            return Command(argv, self.tool, action)
        return Command(self.install_argv(*_UV_OPTIONS[action.verb], *install_arguments(action.pins)), self.tool, action)


class Conda(Struct, frozen=True):
    program: str
    prefix: str

    def carry_out(self, action: Action) -> Command:
        if action.verb is Verb.REMOVE:
            argv = (self.program, "remove", "-y", "-p", self.prefix, "--force", *_names(action))
            return Command(argv, Tool.CONDA, action)
        arguments = (*_OPTIONS[action.verb], *install_arguments(action.pins, "-c"))
        return Command((self.program, "install", "-y", "-p", self.prefix, *arguments), Tool.CONDA, action)


class PixiProject(Struct, frozen=True):
    """A pixi project. pixi undoes anything that is not in the manifest, and only the user may change that file."""

    environment: str

    def carry_out(self, action: Action) -> ManualStep:
        if action.verb is Verb.REINSTALL:
            chosen = [] if self.environment == "default" else [f"--environment={self.environment}"]
            words = ["reinstall", *chosen, *_names(action)]
        else:
            pypi = ["--pypi"] if action.beside.ecosystem is Ecosystem.WHEEL else []
            words = ["remove" if action.verb is Verb.REMOVE else "add", *pypi, *map(str, action.pins)]
        command = command_line(["pixi", *words])
        return ManualStep(say("pixi manages this environment, so in its project run: {command}", command=command))


class PixiGlobal(Struct, frozen=True):
    prefix: Path

    def carry_out(self, action: Action) -> ManualStep:
        if action.verb is Verb.REINSTALL:
            return ManualStep(_REINSTALL_PIXI_GLOBAL(prefix=self.prefix))
        verb = "remove" if action.verb is Verb.REMOVE else "add"
        words = ["pixi", "global", verb, f"--environment={self.prefix.name}", *map(str, action.pins)]
        return ManualStep(say("pixi manages this environment, so run: {command}", command=command_line(words)))


def command_for(action: Action, inventory: Inventory) -> Command | ManualStep:
    if objection := next(filter(None, map(objection_to, action.pins)), None):
        return ManualStep(objection)
    prefix = inventory.environment.prefix
    if UNWATCHED.exists(prefix / "conda-meta/pixi"):
        return PixiProject(prefix.name).carry_out(action)
    if action.beside.ecosystem is Ecosystem.CONDA:
        return conda_of(inventory).carry_out(action)
    installer = pip_or_uv(inventory, action.beside.site)
    return installer if isinstance(installer, ManualStep) else installer.carry_out(action)


def objection_to(pin: Pin) -> Message | None:
    """Return why a pin may not go on a command line. Its text comes from metadata, and must not become an option."""
    if pin.refusal:
        return pin.refusal
    if _PLAIN_SPEC.fullmatch(str(pin)) and (not pin.source or _PLAIN_SOURCE.fullmatch(pin.source)):
        return None
    return say("The metadata gives {text}, which is no valid name and version.", text=repr(str(pin)))


def pip_or_uv(inventory: Inventory, site: str | None = None) -> Pip | Uv | ManualStep:
    """Return the installer for the wheels in a sys.path folder, by default the environment's own."""
    environment = inventory.environment
    origin = next((each.origin for each in inventory.sites if str(each.path) == site), "environment")
    if origin not in ("environment", "user"):
        return ManualStep(say("It is in {site}, outside this environment: use what installed it there.", site=site))
    stdlib = environment.prefix / f"lib/python{environment.tag}"
    if environment.kind == "system" and UNWATCHED.exists(stdlib / "EXTERNALLY-MANAGED"):
        return ManualStep(say("This Python is externally managed, so pip will not change it. A venv avoids that."))
    python = str(environment.python)
    configuration = Configuration(inventory.host, inventory.variables, environment, inventory.project.folder)
    if "pip" in inventory.packages.wheels:
        # Without a portable app's -s, pip would take a package in the user site for the app's own.
        flags = python_flags(inventory.variables) if environment.windows and environment.kind == "system" else []
        tool = Tool.PIP_IN_USER_SITE if origin == "user" else Tool.PIP
        return Pip(python, tool, tuple(flags), configuration.usable(inventory.mirrors, tool))
    uv = program_on_path("uv", inventory) or ("uv" if "uv" in environment.config else None)
    if not uv or origin == "user":
        return ManualStep(say("This environment has no pip; `python -m ensurepip` adds it."))
    return Uv(uv, python, mirrors=configuration.usable(inventory.mirrors, Tool.UV))


def require_pip_or_uv(inventory: Inventory) -> Pip | Uv:
    """Return the environment's pip, or else uv. Raises CanaryError if neither can be used."""
    installer = pip_or_uv(inventory)
    if isinstance(installer, ManualStep):
        raise CanaryError(installer.message)
    return installer


def install_arguments(pins: Sequence[Pin], source_option: str = "--extra-index-url") -> list[str]:
    sources = dict.fromkeys(pin.source for pin in pins if pin.source)
    return [*(word for source in sources for word in (source_option, source)), *map(str, pins)]


def conda_named(name: str, inventory: Inventory) -> str | None:
    """Find the `conda` or `mamba` program. In most shells these are functions, and a variable names the program."""
    named = inventory.variables.get("CONDA_EXE" if name == "conda" else "MAMBA_EXE")
    return _conda_on_path(name, inventory) or named or _conda_in_base(name, inventory)


def program_on_path(name: str, inventory: Inventory) -> str | None:
    folders = inventory.host.folders(inventory.variables, "PATH")
    return shutil.which(name, path=os.pathsep.join(map(str, folders)))


def _unpack_arguments(pin: Pin, folder: Path) -> list[str]:
    """Return the arguments that unpack one wheel into its own folder, without building a source package."""
    return ["--no-deps", "--only-binary", ":all:", "--target", str(folder), *install_arguments([pin])]


def _names(action: Action) -> list[str]:
    return [pin.name for pin in action.pins]


def conda_of(inventory: Inventory) -> Conda | PixiGlobal:
    prefix = inventory.environment.prefix
    if prefix.parent.name == "envs" and UNWATCHED.exists(prefix.parent.with_name("manifests") / "pixi-global.toml"):
        return PixiGlobal(prefix)
    used = re.findall(r"(?m)^# cmd: (\S+)", UNWATCHED.text_of(prefix / "conda-meta/history"))
    names = [Path(word).stem for word in reversed(used) if Path(word).stem in _CONDA_TOOLS]
    candidates = [_conda_on_path(name, inventory) for name in (*names[:1], *_CONDA_TOOLS)]
    candidates += [inventory.variables.get(name) for name in ("CONDA_EXE", "MAMBA_EXE")]
    candidates.append(_conda_in_base("conda", inventory))
    return Conda(next(filter(None, candidates), names[0] if names else "conda"), str(prefix))


def _conda_on_path(name: str, inventory: Inventory) -> str | None:
    """Find conda on PATH, but never condabin's batch file: cmd would treat a range's < and > as redirections."""
    if not inventory.host.windows:
        return program_on_path(name, inventory)
    folders = inventory.host.folders(inventory.variables, "PATH")
    folders += [folder.parent / part for folder in folders if folder.name == "condabin" for part in _WINDOWS_PROGRAMS]
    return _first_program(name, folders)


def _conda_in_base(name: str, inventory: Inventory) -> str | None:
    """Find conda in the base that the history names, because its Windows installer does not add it to PATH."""
    prefix = inventory.environment.prefix
    used = re.findall(r"(?m)^# cmd: (.+?)[\\/]Scripts[\\/]", UNWATCHED.text_of(prefix / "conda-meta/history"))
    bases = [prefix, prefix.parent.parent, *map(Path, reversed(used))]
    return _first_program(name, [base / part for base in bases for part in _WINDOWS_PROGRAMS])


def _first_program(name: str, folders: list[Path]) -> str | None:
    programs = (folder / f"{name}.exe" for folder in folders)
    return next((str(program) for program in programs if UNWATCHED.is_file(program)), None)
