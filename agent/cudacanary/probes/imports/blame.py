"""Find the change that caused an import to fail."""

import re
from collections.abc import Mapping
from functools import cached_property

from msgspec import Struct

from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.packages import Package
from cudacanary.inventory.packages.installed import with_parents
from cudacanary.model.culprits import Culprit, PackageRef, VariableRef
from cudacanary.model.imports import ImportFailure
from cudacanary.model.snapshot import Snapshot


class Blame(Struct, frozen=True):
    culprits: tuple[Culprit, ...] = ()
    is_sure: bool = False
    """Whether the failure itself points at the culprit. If not, `culprits` lists every possible cause."""

    @property
    def is_removal(self) -> bool:
        return self.is_sure and all(package.version is None for package in self.packages)

    @property
    def packages(self) -> tuple[PackageRef, ...]:
        return tuple(culprit for culprit in self.culprits if isinstance(culprit, PackageRef))


class Clues(Struct, frozen=True, dict=True):
    """What a failure says about the environment's packages."""

    failure: ImportFailure
    inventory: Inventory
    providers: Mapping[str, str]
    """The package that provides, or last provided, each module that the imports use."""

    @cached_property
    def passed_through(self) -> list[Package]:
        """The packages of the traceback, the innermost first."""
        return list(dict.fromkeys(filter(None, map(self.inventory.modules.provider, self.failure.modules))))

    @cached_property
    def named(self) -> list[str]:
        """The package of the missing module, and then those that the error's text names, in its order."""
        text = self.failure.error.replace(str(self.inventory.environment.prefix), "")
        places = []
        for module, package in self.providers.items():
            spellings = (re.escape(module), re.escape(package).replace(r"\-", "[-_]"))
            if match := re.search(rf"(?i)(?<![\w.-])({'|'.join(spellings)})(?![\w-])", text):
                places.append((match.start(), package))
        holders = (self.providers.get(module) for module in with_parents(self.failure.missing or ""))
        return list(dict.fromkeys([*filter(None, holders), *(package for _, package in sorted(places))]))

    @property
    def absent_module(self) -> str | None:
        """The module that the import could not find, if it is not installed at all."""
        missing = self.failure.missing
        return missing if missing and not self.inventory.modules.is_installed(missing) else None

    def on_the_way(self, tried: Package | None) -> list[Package]:
        """Return the packages of the traceback, and then the package whose import was tried."""
        return list(dict.fromkeys([*self.passed_through, *filter(None, [tried])]))

    def blame(self, good: Snapshot, now: Snapshot, tried: Package | None, *, anything: bool = False) -> Blame:
        """Find the likeliest changes since `good`. With `anything`, fall back to any changed or removed package."""
        changed = self.inventory.packages.changed_since(good)
        changed = {name: changed[name] for name in self.failure.blamed if name in changed} or changed
        on_the_way = self.on_the_way(tried)
        for name in (*self.named, *(package.name for package in on_the_way)):
            if name in changed:
                return Blame((changed[name],), is_sure=True)
        required = self.inventory.packages.dependencies(on_the_way)
        were_there = [name for name, package in changed.items() if good.version_of(package)]
        at_start = (wheel.name for wheel in self.inventory.packages.wheels.values() if wheel.runs_at_start)
        asked_for = (name for module, name in self.providers.items() if module.partition(".")[0] in self.failure.sought)
        for suspects in ({*required, *asked_for, *at_start}, were_there if anything else ()):
            if culprits := tuple(package for name, package in changed.items() if name in suspects):
                return Blame(culprits)
        names = sorted({*good.variables, *now.variables})
        return Blame(tuple(VariableRef(name) for name in names if good.variables.get(name) != now.variables.get(name)))
