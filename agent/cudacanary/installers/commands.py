"""The command lines that change an environment's packages without asking questions."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, Protocol

from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.packages import Package
from cudacanary.inventory.packages.conda import CondaPackage
from cudacanary.inventory.packages.wheels import Wheel
from cudacanary.model.report import Command
from cudacanary.system.footprint import text_of
from cudacanary.system.quoting import command_line

_PLAIN_SPEC = re.compile(r"\w[\w.+!=<>~,*\[\]-]*", re.ASCII)
_PLAIN_SOURCE = re.compile(r"\w[\w.+:/@%-]*", re.ASCII)
_CONDA_TOOLS = ("conda", "mamba", "micromamba")


class NoSafeCommand(Exception):
    """The message says why, as a sentence."""


@dataclass(frozen=True)
class Pin:
    spec: str
    source: str | None = None
    """An extra index or a channel."""

    def __post_init__(self) -> None:
        # This text comes from metadata, and must not be able to turn into an option.
        if not _PLAIN_SPEC.fullmatch(self.spec) or (self.source and not _PLAIN_SOURCE.fullmatch(self.source)):
            raise NoSafeCommand(f"The metadata gives {self.spec!r}, which is no valid name and version.")


class Installer(Protocol):
    def install(self, pins: Sequence[Pin], *options: str) -> list[Command]:
        """pip, uv and conda all take the option --no-deps."""

    def reinstall(self, pins: Sequence[Pin]) -> list[Command]:
        """Write these packages' files afresh and touch no other."""

    def uninstall(self, pins: Sequence[Pin]) -> list[Command]: ...


def _arguments(pins: Sequence[Pin], source_option: str) -> Command:
    sources = dict.fromkeys(pin.source for pin in pins if pin.source)
    return (*(word for source in sources for word in (source_option, source)), *(pin.spec for pin in pins))


@dataclass(frozen=True)
class Pip:
    python: str
    options: Command = ()

    def install(self, pins: Sequence[Pin], *options: str) -> list[Command]:
        arguments = _arguments(pins, "--extra-index-url")
        return [(self.python, "-m", "pip", "install", *self.options, *options, *arguments)]

    def reinstall(self, pins: Sequence[Pin]) -> list[Command]:
        return self.install(pins, "--force-reinstall", "--no-deps")

    def uninstall(self, pins: Sequence[Pin]) -> list[Command]:
        return [(self.python, "-m", "pip", "uninstall", "-y", *(pin.spec for pin in pins))]


@dataclass(frozen=True)
class Uv:
    program: str
    python: str

    def install(self, pins: Sequence[Pin], *options: str) -> list[Command]:
        arguments = _arguments(pins, "--extra-index-url")
        return [(self.program, "pip", "install", "--python", self.python, *options, *arguments)]

    def reinstall(self, pins: Sequence[Pin]) -> list[Command]:
        # uv hard-links files from its cache, so a file that was written to is damaged there too.
        return self.install(pins, "--reinstall", "--no-deps", "--no-cache")

    def uninstall(self, pins: Sequence[Pin]) -> list[Command]:
        return [(self.program, "pip", "uninstall", "--python", self.python, *(pin.spec for pin in pins))]


@dataclass(frozen=True)
class Conda:
    program: str
    prefix: str

    def install(self, pins: Sequence[Pin], *options: str) -> list[Command]:
        return [(self.program, "install", "-y", "-p", self.prefix, *options, *_arguments(pins, "-c"))]

    def reinstall(self, pins: Sequence[Pin]) -> list[Command]:
        return self.install(pins, "--force-reinstall", "--no-deps")

    def uninstall(self, pins: Sequence[Pin]) -> list[Command]:
        return [(self.program, "remove", "-y", "-p", self.prefix, "--force", *(pin.spec for pin in pins))]


@dataclass(frozen=True)
class Pixi:
    """pixi undoes whatever its manifest does not say, and that file is the user's to change."""

    environment: str
    options: Command = ()

    def install(self, pins: Sequence[Pin], *options: str) -> list[Command]:
        self._advise("add", *self.options, *(pin.spec for pin in pins))

    def reinstall(self, pins: Sequence[Pin]) -> list[Command]:
        chosen = () if self.environment == "default" else (f"--environment={self.environment}",)
        self._advise("reinstall", *chosen, *(re.split("[=<>]", pin.spec)[0] for pin in pins))

    def uninstall(self, pins: Sequence[Pin]) -> list[Command]:
        self._advise("remove", *self.options, *(pin.spec for pin in pins))

    def _advise(self, *words: str) -> NoReturn:
        raise NoSafeCommand(f"pixi manages this environment, so in its project run: {command_line(['pixi', *words])}")


@dataclass(frozen=True)
class PixiGlobal:
    prefix: Path

    def install(self, pins: Sequence[Pin], *options: str) -> list[Command]:
        self._advise("add", pins)

    def reinstall(self, pins: Sequence[Pin]) -> list[Command]:
        # `pixi global install --force-reinstall` would drop the environment's other packages from the manifest.
        raise NoSafeCommand(
            f"pixi manages this environment, so delete {self.prefix}, with whatever pip added to it, and run: "
            "pixi global sync"
        )

    def uninstall(self, pins: Sequence[Pin]) -> list[Command]:
        self._advise("remove", pins)

    def _advise(self, verb: str, pins: Sequence[Pin]) -> NoReturn:
        words = ["pixi", "global", verb, f"--environment={self.prefix.name}", *(pin.spec for pin in pins)]
        raise NoSafeCommand(f"pixi manages this environment, so run: {command_line(words)}")


def installer_for(package: Package | None, inventory: Inventory) -> Installer:
    """The one that manages this package, or the environment's wheels. Raises NoSafeCommand."""
    if isinstance(package, CondaPackage):
        return conda_for(inventory)
    if _is_pixis(inventory):
        return Pixi(inventory.environment.prefix.name, ("--pypi",))
    return pip_or_uv(package, inventory)


def pip_or_uv(package: Package | None, inventory: Inventory) -> Pip | Uv:
    """Raises NoSafeCommand."""
    environment = inventory.environment
    origin = package.site.origin if isinstance(package, Wheel) else "environment"
    if isinstance(package, Wheel) and origin not in ("environment", "user"):
        raise NoSafeCommand(f"It is in {package.site.path}, outside this environment: use what installed it there.")
    stdlib = environment.prefix / f"lib/python{environment.tag}"
    if environment.kind == "system" and os.path.exists(stdlib / "EXTERNALLY-MANAGED"):
        raise NoSafeCommand("This Python is externally managed, so pip will not change it. A venv avoids that.")
    python = str(environment.python)
    if "pip" in inventory.packages.wheels:
        return Pip(python, ("--user",) if origin == "user" else ())
    uv = _program("uv", inventory) or ("uv" if "uv" in environment.config else None)
    if not uv or origin == "user":
        raise NoSafeCommand("This environment has no pip; `python -m ensurepip` adds it.")
    return Uv(uv, python)


def _is_pixis(inventory: Inventory) -> bool:
    return os.path.exists(inventory.environment.prefix / "conda-meta/pixi")


def conda_for(inventory: Inventory) -> Installer:
    prefix = inventory.environment.prefix
    if _is_pixis(inventory):
        return Pixi(prefix.name)
    if prefix.parent.name == "envs" and os.path.exists(prefix.parent.with_name("manifests") / "pixi-global.toml"):
        return PixiGlobal(prefix)
    used = re.findall(r"(?m)^# cmd: (\S+)", text_of(prefix / "conda-meta/history"))
    names = [Path(word).stem for word in reversed(used) if Path(word).stem in _CONDA_TOOLS]
    candidates = [_program(name, inventory) for name in (*names[:1], *_CONDA_TOOLS)]
    candidates += [inventory.variables.get(name) for name in ("CONDA_EXE", "MAMBA_EXE")]
    return Conda(next(filter(None, candidates), names[0] if names else "conda"), str(prefix))


def _program(name: str, inventory: Inventory) -> str | None:
    folders = inventory.host.folders(inventory.variables, "PATH")
    return shutil.which(name, path=os.pathsep.join(map(str, folders)))
