"""Plan the way from an environment's present packages back to a snapshot. Nothing is run here."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

from cudacanary.checks.advice import wanted
from cudacanary.checks.pins import conda_pin, index_for, same_again, wheel_pin
from cudacanary.diagnosis.result import Diagnosis
from cudacanary.frameworks import RECIPES, is_framework
from cudacanary.history.changes import changes_between
from cudacanary.installers.commands import Installer, NoSafeCommand, Pin, conda_for, installer_for
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.packages import BINARY_NAME, Package, RecordedFile
from cudacanary.inventory.packages.conda import CondaPackage
from cudacanary.model.report import Command
from cudacanary.model.snapshot import Snapshot
from cudacanary.system.footprint import text_of
from cudacanary.text import listing

_RUNS_AT_START = re.compile(r".*\.pth|(site|user)customize\.py")


@dataclass
class Rollback:
    steps: list[str] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)
    beyond_reach: list[str] = field(default_factory=list)
    """What has changed and will not be restored."""


@dataclass
class _Batch:
    """The work for one installer."""

    remove: list[Pin] = field(default_factory=list)
    install: list[Pin] = field(default_factory=list)
    reinstall: list[Pin] = field(default_factory=list)


def plan_rollback(good: Snapshot, now: Diagnosis, inventory: Inventory) -> Rollback:
    """Raises NoSafeCommand where no installer may change this environment."""
    return _Planner(good, now, inventory).plan()


class _Planner:
    def __init__(self, good: Snapshot, now: Diagnosis, inventory: Inventory) -> None:
        self._good, self._now, self._inventory, self._packages = good, now, inventory, inventory.packages
        self._result, self._wheels, self._conda = Rollback(), _Batch(), _Batch()
        self._files: dict[Package, list[RecordedFile]] = {}
        self._present: list[Package] = [
            p for p in self._packages.all if isinstance(p, CondaPackage) or p is self._packages.wheels[p.name]
        ]

    def plan(self) -> Rollback:
        kept = [package for package in self._present if self._was(package) == _release(package)]
        moved = [package for package in self._present if self._was(package) not in (None, _release(package))]
        added = [package for package in self._present if self._was(package) is None]
        stack = [package for package in kept if package.name in self._good.stack]

        restored = [package for package in moved if self._matters(package) and self._restore(package.name, package)]
        self._restore_the_lost()
        harmful = [package for package in added if self._did_harm(package, [*stack, *restored])]
        altered = [package for package in stack if self._is_altered(package)]
        if not (self._result.steps or harmful or altered or any(self._outside_packages())):
            harmful = [package for package in added if self._runs_at_start(package)]
        removed = self._remove(harmful, restored)
        disturbed, gone = self._paths([*restored, *harmful]), self._paths([*restored, *removed])
        for package in kept:
            if package in altered or self._paths([package]) & (disturbed if package in stack else gone):
                again = partial(same_again, package, self._inventory)
                self._attempt(self._batch(package).reinstall, f"reinstall {package}", again)
        self._result.beyond_reach += self._outside_packages()
        self._result.commands = self._commands()
        return self._result

    def _was(self, package: Package) -> str | None:
        if isinstance(package, CondaPackage):
            return f"{build.version} {build.build}" if (build := self._good.conda.get(package.name)) else None
        return self._good.wheels.get(package.name)

    def _batch(self, package: Package) -> _Batch:
        return self._conda if isinstance(package, CondaPackage) else self._wheels

    def _matters(self, package: Package) -> bool:
        if package.name not in self._good.stack and not self._is_accused(package):
            return False
        version = (self._was(package) or "").partition(" ")[0]
        for user, need in self._packages.dependents(package.name, like=package):
            if user.name not in (*self._good.stack, *self._now.snapshot.stack) and not need.allows(version):
                essential = package.binaries or any(package.name in r.imported_requirements for r in RECIPES)
                stays = not (essential or is_framework(package.name) or self._is_accused(package))
                outcome = f"{package.name} stays" if stays else "it may stop working"
                self._result.beyond_reach.append(f"{user} needs {wanted(need)}, so {outcome}")
                return not stays
        return True

    def _restore(self, name: str, present: Package | None, *, conda: bool = False) -> bool:
        good, source = self._good, f" from {present.version}" if present else ""
        if conda or isinstance(present, CondaPackage):
            build = good.conda[name]
            return self._attempt(
                self._conda.install, f"restore {name} {build.version}{source}", lambda: conda_pin(name, build)
            )
        version = good.wheels[name]
        if name in good.local and not index_for(version):
            self._result.beyond_reach.append(f"{name} {version} was installed from a folder, a file or a repository")
            return False
        step = f"restore {name} {version}{source}"
        return self._attempt(self._wheels.install, step, lambda: wheel_pin(name, version, self._inventory))

    def _restore_the_lost(self) -> None:
        for name in self._good.stack:
            if name in self._good.wheels and name not in self._now.snapshot.wheels:
                self._restore(name, None)
            if name in self._good.conda and name not in self._packages.conda:
                self._restore(name, None, conda=True)

    def _did_harm(self, package: Package, stack: list[Package]) -> bool:
        """It is blamed, wrote over the stack's files, or is CUDA for a framework that is going."""
        came_with_framework = package.name in self._now.snapshot.stack and package.name.startswith(("nvidia-", "cuda-"))
        if came_with_framework or self._is_accused(package) or (is_framework(package.name) and self._has_twin(package)):
            return True
        own = {file.path: file.sha256 for file in self._files_of(package)}
        theirs = (file for other in stack for file in self._files_of(other) if file.path in own)
        return any(not file.sha256 or file.sha256 != own[file.path] for file in theirs)

    def _has_twin(self, package: Package) -> bool:
        return any(r.is_own(package.name) and any(map(r.is_own, self._good.stack)) for r in RECIPES)

    def _runs_at_start(self, package: Package) -> bool:
        """The user's own projects hook in the same way, and could not be installed again."""
        hooks = (file.path for file in self._files_of(package) if _RUNS_AT_START.fullmatch(file.path.name))
        runs_code = any(path.suffix == ".py" or re.search(r"(?m)^import\s", text_of(path)) for path in hooks)
        return runs_code and package.name not in self._now.snapshot.local

    def _remove(self, harmful: list[Package], restored: list[Package]) -> list[Package]:
        """Returns those that no package that stays needs."""
        going = list(harmful)

        def users_of(package: Package) -> list[str]:
            users = (user for user, _ in self._packages.dependents(package.name, like=package))
            return [
                user.name for user in users if user not in (*going, *restored) and user.name not in self._good.stack
            ]

        while staying := next(filter(users_of, going), None):
            self._result.beyond_reach.append(
                f"{staying} stays installed, because {listing(users_of(staying))} needs it"
            )
            going.remove(staying)
        return [p for p in going if self._attempt(self._batch(p).remove, f"remove {p}", partial(Pin, p.name))]

    def _is_accused(self, package: Package) -> bool:
        """An error blames it, or was raised in one of its files."""
        errors = self._now.report.errors
        if any(culprit.split()[:1] == [package.name] for error in errors for culprit in error.culprits):
            return True
        return bool(self._raised_in) and any(file.path in self._raised_in for file in self._files_of(package))

    @cached_property
    def _raised_in(self) -> set[Path]:
        details = "\n".join(error.detail for error in self._now.report.errors)
        return set(map(Path, re.findall(r"(?m)^Raised in (.+)$", details)))

    def _is_altered(self, package: Package) -> bool:
        """Packagers patch some files after recording them, so one counts only if it is gone or was written later."""
        return any(
            not file.path.exists() or (file.sha256 and file.touched and file.differs(thorough=True))
            for file in self._files_of(package)
        )

    def _files_of(self, package: Package) -> list[RecordedFile]:
        """Its code, without scripts and the empty __init__.py that packages share harmlessly."""
        if package not in self._files:
            self._files[package] = [
                file
                for file in package.files()
                if (file.path.suffix in (".py", ".pth") or BINARY_NAME.search(file.path.name))
                and (file.path.suffix == ".dll" or file.path.parent.name not in ("bin", "Scripts"))
                and (file.size, file.path.name) != (0, "__init__.py")
            ]
        return self._files[package]

    def _paths(self, packages: Iterable[Package]) -> set[Path]:
        return {file.path for package in packages for file in self._files_of(package)}

    def _attempt(self, pins: list[Pin], step: str, make: Callable[[], Pin]) -> bool:
        try:
            pins.append(make())
        except NoSafeCommand as reason:
            self._result.beyond_reach.append(f"cannot {step}: {reason}")
            return False
        self._result.steps.append(step)
        return True

    def _outside_packages(self) -> Iterator[str]:
        good, now = self._good, self._now.snapshot
        packages = {*good.wheels, *good.conda, *now.wheels, *now.conda}
        for change in changes_between(good, now):
            library = good.libraries.get(change.what)
            if change.what not in packages and not (library and library.owner):
                yield str(change)

    def _commands(self) -> list[Command]:
        """Removals come first, since each takes shared files with it, and conda's files go under pip's."""
        tools: list[tuple[Installer, _Batch]] = []
        if self._conda != _Batch():
            tools.append((conda_for(self._inventory), self._conda))
        if self._wheels != _Batch():
            framework = next((p for p in self._packages.wheels.values() if is_framework(p.name)), None)
            tools.append((installer_for(framework, self._inventory), self._wheels))
        commands = [
            command for tool, batch in reversed(tools) if batch.remove for command in tool.uninstall(batch.remove)
        ]
        for tool, batch in tools:
            apart = batch is self._wheels
            commands += [c for pins in _by_source(batch.install, apart=apart) for c in tool.install(pins, "--no-deps")]
            commands += [c for pins in _by_source(batch.reinstall, apart=apart) for c in tool.reinstall(pins)]
        return commands


def _by_source(pins: list[Pin], *, apart: bool) -> list[list[Pin]]:
    """uv takes a name only from the first index that has it, and PyTorch's has a few versions of many."""
    sources = dict.fromkeys(pin.source if apart else None for pin in pins)
    return [[pin for pin in pins if not apart or pin.source == source] for source in sources]


def _release(package: Package) -> str:
    return f"{package.version} {package.build}" if isinstance(package, CondaPackage) else package.version
