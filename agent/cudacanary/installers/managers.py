"""The commands of the tools that keep a lock file: uv, Poetry, PDM and pixi."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Self

from msgspec import Struct
from msgspec.structs import replace
from packaging.utils import canonicalize_name

from cudacanary.errors import CanaryError
from cudacanary.installers.tools import program_on_path
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.project.lock import Lock, Manager
from cudacanary.messages import say
from cudacanary.system.files.disk import UNWATCHED
from cudacanary.system.host import Variables

Argv = tuple[str, ...]
# These would lead a manager to another project or environment than the one that it is given.
_OF_ANOTHER_PROJECT = re.compile(
    r"UV_(PROJECT|WORKING_DIR.*|LOCKED|FROZEN|PYTHON)|PDM_PROJECT|PIXI_(PROJECT_.*|FROZEN|LOCKED)"
)
# The lines of a dry run that name a package to install.
_WOULD_INSTALL = re.compile(r"(?m)^ *(?:\+|- (?:Installing|Updating|Downgrading)) (\w[\w.-]*)(?!.*Skipped)")
_PDM_WOULD_INSTALL = re.compile(r"(?m)^ *- (\w[\w.-]*) ")


_UV_WOULD_REMOVE = re.compile(r"(?m)^ *- (\w[\w.-]*)")
_WOULD_REMOVE = re.compile(r"(?m)^ *(- Removing (?!.*Skipped)|Packages to remove)")


class Tooling(Struct, frozen=True):
    """A project's manager, and the environment that it installs into."""

    lock: Lock
    program: str
    environment: Environment
    selection: Argv = ()
    """The options for the extras and groups that the environment has."""

    @classmethod
    def of(cls, inventory: Inventory, lock: Lock) -> Self:
        """Find the manager's program. If it is not on PATH, its bare name is used."""
        program = program_on_path(lock.manager, inventory) or inventory.variables.get(f"{lock.manager.name}_EXE")
        return cls(lock, os.path.abspath(program) if program else lock.manager, inventory.environment)

    @classmethod
    def for_installed_groups(cls, inventory: Inventory, lock: Lock) -> Self:
        installed = {package.name: package.version for package in inventory.packages.all}
        return cls.of(inventory, lock).with_installed_groups(installed, inventory.locked)

    def with_installed_groups(self, installed: Mapping[str, str], locked: Collection[str]) -> Self:
        """Select the extras and groups whose packages are installed, so that a sync leaves none out."""
        from cudacanary.installers.manifests import declared_groups  # tomlkit is slow to load

        options = {
            Manager.UV: ("--group", "--extra"),
            Manager.POETRY: ("--with", "--extras"),
            Manager.PDM: ("--group", "--group"),
        }.get(self.lock.manager)
        groups = declared_groups(UNWATCHED.text_of(self.lock.manifest)) if options else {}
        chosen = [
            key
            for key, needs in groups.items()
            if any(name in installed and name in locked for name in needs)
            and all(name in installed for name, is_always in needs.items() if is_always and name in locked)
        ]
        for rivals in self.lock.conflicts():
            likeliest_first = sorted(rivals.keys() & chosen, key=lambda key: (-_likeness(rivals[key], installed), key))
            chosen = [key for key in chosen if key not in likeliest_first[1:]]
        return replace(self, selection=tuple(f"{options[is_extra]}={name}" for is_extra, name in chosen if options))

    def moved_to(self, folder: Path, environment: Environment) -> Self:
        """Return the tooling for a copy of the project."""
        return replace(self, lock=replace(self.lock, folder=folder), environment=environment)

    def require_program(self) -> None:
        if not os.path.isabs(self.program):
            raise CanaryError(say("{program} is not on PATH", program=self.program))

    def variables(self, base: Variables) -> dict[str, str]:
        prefix, python = str(self.environment.prefix), str(self.environment.python)
        own = {
            Manager.UV: {"UV_PROJECT_ENVIRONMENT": prefix, "VIRTUAL_ENV": prefix},
            Manager.POETRY: {"VIRTUAL_ENV": prefix, "CONDA_DEFAULT_ENV": "", "POETRY_NO_INTERACTION": "1"},
            Manager.PDM: {"PDM_PYTHON": python, "PDM_CHECK_UPDATE": "false", "PDM_NON_INTERACTIVE": "1"},
            Manager.PIXI: {},
        }[self.lock.manager]
        return {name: value for name, value in base.items() if not _OF_ANOTHER_PROJECT.fullmatch(name)} | own

    def relock(self, moving: Sequence[str] = ()) -> Argv:
        """Return the command that brings the lock file up to date, and moves no package that it need not."""
        if self.lock.manager is Manager.PDM:  # when it reuses a version, it ignores the overrides
            return self.upgrade(moving) if moving else self.command("lock", "--update-reuse", "--skip=:all")
        return self.command("lock", *(["--no-install"] if self.lock.manager is Manager.PIXI else []))

    def upgrade(self, names: Sequence[str]) -> Argv:
        """Return the command that locks the newest versions of these packages, or of all."""
        match self.lock.manager:
            case Manager.UV:
                return self.command("lock", *([f"--upgrade-package={name}" for name in names] or ["--upgrade"]))
            case Manager.POETRY:
                return self.command("update", "--lock", *names)
            case Manager.PDM:
                return self.command("update", "--no-sync", "--skip=:all", *(names or ["--update-all"]))
            case Manager.PIXI:
                return self.command("update", "--no-install", f"--environment={self.lock.environment}", *names)

    def sync(self, *, exact: bool = False, with_project: bool = True) -> Argv:
        """Return the command that installs the lock file. With `exact`, it also removes all other packages."""
        match self.lock.manager:
            case Manager.UV:
                words = ["sync", "--locked", *["--inexact"] * (not exact), *["--no-install-local"] * (not with_project)]
            case Manager.POETRY:
                words = ["sync" if exact else "install", *["--no-root"] * (not with_project)]
            case Manager.PDM:
                words = ["sync", "--skip=:all", *["--clean"] * exact, *["--no-self"] * (not with_project)]
            case Manager.PIXI:
                words = ["install", "--locked", f"--environment={self.lock.environment}"]
        return self.command(*words, *self.selection)

    def check(self) -> Argv:
        """Return the command that fails if the lock file is out of date with the manifest."""
        if self.lock.manager is Manager.POETRY:
            return self.command("check", "--lock")
        return self.command("lock", "--check", *(["--dry-run"] if self.lock.manager is Manager.PIXI else []))

    def dry_run(self, *, exact: bool = False) -> Argv | None:
        """Return the command that lists what a sync would do. pixi has none."""
        return None if self.lock.manager is Manager.PIXI else (*self.sync(exact=exact, with_project=exact), "--dry-run")

    def would_remove(self, output: str) -> bool:
        """Return whether the output of `dry_run` names a package that would go and not come back."""
        if self.lock.manager is Manager.UV:
            return bool({*map(canonicalize_name, _UV_WOULD_REMOVE.findall(output))} - {*self.would_install(output)})
        return bool(_WOULD_REMOVE.search(output))

    def would_install(self, output: str) -> list[str]:
        """Return the packages that the output of `dry_run` names."""
        pattern = _PDM_WOULD_INSTALL if self.lock.manager is Manager.PDM else _WOULD_INSTALL
        return [canonicalize_name(name) for name in pattern.findall(output)]

    @property
    def usual_sync(self) -> str:
        """The command by which users install the lock file."""
        return f"{self.lock.manager} {'install' if self.lock.manager in (Manager.POETRY, Manager.PIXI) else 'sync'}"

    def command(self, verb: str, *words: str) -> Argv:
        option = {Manager.POETRY: "--directory", Manager.PIXI: "--manifest-path"}.get(self.lock.manager, "--project")
        return self.program, verb, *words, f"{option}={self.lock.folder}"


def _likeness(locked: Sequence[tuple[str, str]], installed: Mapping[str, str]) -> float:
    """Return how well a group's versions match the installed ones. A label such as +cu128 counts even alone."""
    pairs = [(version, installed[name]) for name, version in locked if name in installed]
    same = sum((one == other) + (one.partition("+")[2] == other.partition("+")[2]) for one, other in pairs)
    return same / max(len(pairs), 1)
