"""Which installer answers for a package, and so which command carries out an action."""

import os
import re
import shutil
from pathlib import Path

from cudacanary.installers.tools import Conda, ManualStep, Pip, PixiGlobal, PixiProject, Uv
from cudacanary.inventory.environment.syspath import python_flags
from cudacanary.inventory.inventory import Inventory
from cudacanary.model.culprits import Ecosystem
from cudacanary.model.fix import Action, Command, Pin, Tool
from cudacanary.sentences import remedies as say
from cudacanary.sentences.message import Message
from cudacanary.system.disk import UNWATCHED

_PLAIN_SPEC = re.compile(r"\w[\w.+!=<>~,*\[\]-]*", re.ASCII)
_PLAIN_SOURCE = re.compile(r"\w[\w.+:/@%-]*", re.ASCII)
_CONDA_TOOLS = ("conda", "mamba", "micromamba")
_WINDOWS_PROGRAMS = ("Scripts", "Library/bin")


def command_for(action: Action, inventory: Inventory) -> Command | ManualStep:
    if objection := next(filter(None, map(objection_to, action.pins)), None):
        return ManualStep(objection)
    prefix = inventory.environment.prefix
    if UNWATCHED.exists(prefix / "conda-meta/pixi"):
        return PixiProject(prefix.name).carry_out(action)
    if action.beside.ecosystem is Ecosystem.CONDA:
        return _conda(inventory).carry_out(action)
    installer = pip_or_uv(inventory, action.beside.site)
    return installer if isinstance(installer, ManualStep) else installer.carry_out(action)


def objection_to(pin: Pin) -> Message | None:
    """Why a pin may not go on a command line. Its text comes from metadata, and must not turn into an option."""
    if pin.refusal:
        return pin.refusal
    if _PLAIN_SPEC.fullmatch(str(pin)) and (not pin.source or _PLAIN_SOURCE.fullmatch(pin.source)):
        return None
    return say.MALFORMED_PIN(text=repr(str(pin)))


def pip_or_uv(inventory: Inventory, site: str | None = None) -> Pip | Uv | ManualStep:
    """The installer for the wheels in a folder of sys.path, by default the environment's own."""
    environment = inventory.environment
    origin = next((each.origin for each in inventory.sites if str(each.path) == site), "environment")
    if origin not in ("environment", "user"):
        return ManualStep(say.OUTSIDE_ENVIRONMENT(site=site))
    stdlib = environment.prefix / f"lib/python{environment.tag}"
    if environment.kind == "system" and UNWATCHED.exists(stdlib / "EXTERNALLY-MANAGED"):
        return ManualStep(say.EXTERNALLY_MANAGED())
    python = str(environment.python)
    if "pip" in inventory.packages.wheels:
        # Without a portable app's -s, pip would take a package in the user site for the app's own.
        flags = python_flags(inventory.variables) if environment.windows and environment.kind == "system" else []
        return Pip(python, Tool.PIP_IN_USER_SITE if origin == "user" else Tool.PIP, tuple(flags))
    uv = program_on_path("uv", inventory) or ("uv" if "uv" in environment.config else None)
    if not uv or origin == "user":
        return ManualStep(say.NO_PIP())
    return Uv(uv, python)


def _conda(inventory: Inventory) -> Conda | PixiGlobal:
    prefix = inventory.environment.prefix
    if prefix.parent.name == "envs" and UNWATCHED.exists(prefix.parent.with_name("manifests") / "pixi-global.toml"):
        return PixiGlobal(prefix)
    used = re.findall(r"(?m)^# cmd: (\S+)", UNWATCHED.text_of(prefix / "conda-meta/history"))
    names = [Path(word).stem for word in reversed(used) if Path(word).stem in _CONDA_TOOLS]
    candidates = [_conda_on_path(name, inventory) for name in (*names[:1], *_CONDA_TOOLS)]
    candidates += [inventory.variables.get(name) for name in ("CONDA_EXE", "MAMBA_EXE")]
    candidates.append(_in_its_base("conda", inventory))
    return Conda(next(filter(None, candidates), names[0] if names else "conda"), str(prefix))


def conda_named(name: str, inventory: Inventory) -> str | None:
    """The program behind `conda` or `mamba`. In most shells those are functions, which a variable leads to."""
    behind = inventory.variables.get("CONDA_EXE" if name == "conda" else "MAMBA_EXE")
    return _conda_on_path(name, inventory) or behind or _in_its_base(name, inventory)


def _conda_on_path(name: str, inventory: Inventory) -> str | None:
    """Never condabin's batch file: cmd would read the < and > of a range of versions as redirections."""
    if not inventory.host.windows:
        return program_on_path(name, inventory)
    folders = inventory.host.folders(inventory.variables, "PATH")
    folders += [folder.parent / part for folder in folders if folder.name == "condabin" for part in _WINDOWS_PROGRAMS]
    return _first_program(name, folders)


def _in_its_base(name: str, inventory: Inventory) -> str | None:
    """On Windows conda's installer leaves PATH alone. The history names the conda that made the environment."""
    prefix = inventory.environment.prefix
    used = re.findall(r"(?m)^# cmd: (.+?)[\\/]Scripts[\\/]", UNWATCHED.text_of(prefix / "conda-meta/history"))
    bases = [prefix, prefix.parent.parent, *map(Path, reversed(used))]
    return _first_program(name, [base / part for base in bases for part in _WINDOWS_PROGRAMS])


def _first_program(name: str, folders: list[Path]) -> str | None:
    programs = (folder / f"{name}.exe" for folder in folders)
    return next((str(program) for program in programs if UNWATCHED.is_file(program)), None)


def program_on_path(name: str, inventory: Inventory) -> str | None:
    folders = inventory.host.folders(inventory.variables, "PATH")
    return shutil.which(name, path=os.pathsep.join(map(str, folders)))
