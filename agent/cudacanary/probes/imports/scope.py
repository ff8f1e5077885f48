"""The imports of one diagnosis, and which of their failures are errors."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from cudacanary.inventory.inventory import Inventory
from cudacanary.model.imports import TEST_KEY, Import, ImportRecord, Origin, Setup, is_use, module_of
from cudacanary.model.snapshot import Snapshot
from cudacanary.probes.imports.interpreter import Results
from cudacanary.system.files.disk import UNWATCHED

# Some of a package's hundreds of lazy names break with most upgrades, and nobody notices.
_FEW_NAMES, _FEW_SHARE = 2, 0.1
# Scripts edited on the same day count as equally new.
_MUCH_NEWER_S = 20 * 3600
_MAIN_SCRIPT = re.compile(r"train|main|app")
_OLD_FOLDER = re.compile(r"(?i)_*(old|legacy|archived?|deprecated|obsolete|backups?|bak|attic|unused)([_-].*)?")


class Scope(Struct, frozen=True, kw_only=True, dict=True):
    inventory: Inventory
    state: Snapshot
    """The current packages and variables."""
    imports: Mapping[str, Import]
    """The imports by key, with the user's test. Lazy names are absent: listing them takes an import."""
    record: ImportRecord
    frameworks: Collection[str]
    """The frameworks' module names."""
    suspects: Collection[str]
    """The packages that the checks think a change has broken."""

    @property
    def last_working(self) -> dict[str, Snapshot]:
        return self.record.last_working

    @property
    def lazy_modules(self) -> list[str]:
        return [key for key, each in self.imports.items() if each.has_names_to_try and key not in self.frameworks]

    def is_lazy_name(self, key: str) -> bool:
        module = self.imports.get(module_of(key))
        return key not in self.imports and not is_use(key) and module is not None and module.has_names_to_try

    def counts(self, key: str) -> bool:
        """Check whether failing is an error: the import has worked, the user needs it, or a check suspects it."""
        each = self.imports.get(key)
        if key in self.record.accepted:
            return False
        if is_use(key):
            return key in self.last_working and each is not None and each.origin is Origin.PROJECT
        if key in self.last_working or (each and each.is_wanted):
            return True
        package = self.inventory.modules.provider(key) if each and each.has_names_to_try else None
        return package is not None and package.name in self.suspects and key not in self.record.excused

    def errors_in(self, results: Results) -> list[str]:
        """Return the keys of the failures that count, in import order. The test and the lazy names come last."""
        few = {key for keys in self.few_failing_names(results).values() for key in keys}
        in_order = dict.fromkeys([*(key for key in self.imports if key != TEST_KEY), *results.failed])
        excused = few | self.of_old_scripts(results).keys()
        return [key for key in in_order if key in results.failed and self.counts(key) and key not in excused]

    def setup_of(self, key: str) -> Setup:
        each = self.imports.get(key) or self.imports.get(module_of(key))
        return each.setup if each else ()

    def newer_programs(self, key: str) -> list[Path]:
        """For a project import that has never worked, return the programs newer than all those that use it."""
        each = self.imports.get(key)
        if key in self.last_working or not each or each.origin is not Origin.PROJECT:
            return []
        times = self._modified_times
        users = [file for file, keys in self._needs.items() if key in keys]
        newer = [file for file in times if users and times[file] > max(map(times.__getitem__, users)) + _MUCH_NEWER_S]
        # Only a newer main script makes a main script old. A plotting script that was added later does not.
        is_main = any(times[file] and _MAIN_SCRIPT.fullmatch(file.stem) for file in users)
        return [file for file in newer if not is_main or _MAIN_SCRIPT.match(file.stem)]

    def of_old_scripts(self, results: Results) -> dict[str, Path]:
        """Map each failure that affects only old scripts to a newer program whose imports work."""

        def works(program: Path) -> bool:
            keys = self._needs[program]
            return bool(keys) and all(key in results.worked or key in self.last_working for key in keys)

        newer = {key: next(filter(works, self.newer_programs(key)), None) for key in results.failed}
        return {key: program for key, program in newer.items() if program}

    @cached_property
    def _needs(self) -> dict[Path, set[str]]:
        """The keys of the imports that each program requires."""
        return {
            file: {each.key for each in program.imports if each.is_wanted and each.key in self.imports}
            for file, program in self.inventory.project.programs.items()
        }

    @cached_property
    def _modified_times(self) -> dict[Path, float]:
        """Each program's modification time, or 0 in a folder such as old/, since a clone gives all the same time."""
        project = self.inventory.project

        def time_of(file: Path) -> float:
            is_archived = any(map(_OLD_FOLDER.fullmatch, file.relative_to(project.sources.folder).parts[:-1]))
            return stamp.modified_ns / 1e9 if not is_archived and (stamp := UNWATCHED.stamp(file)) else 0

        return {file: time_of(file) for file in project.programs}

    def few_failing_names(self, results: Results) -> dict[str, list[str]]:
        """Return the lazy names that have stopped working, for each module that has only a few of them."""
        known = Counter(module_of(key) for key in self.last_working if self.is_lazy_name(key))
        failing = defaultdict(list)
        for key in results.failed:
            if key in self.last_working and self.is_lazy_name(key):
                failing[module_of(key)].append(key)
        return {
            module: keys
            for module, keys in failing.items()
            if len(keys) <= max(_FEW_NAMES, _FEW_SHARE * known[module]) and len(keys) < known[module]
        }

    def cleared_suspects(self, results: Results) -> set[str]:
        """Return the suspect packages that import, or that did not import before the change either."""
        harmless = {*results.worked, *(key for key in results.failed if not self.counts(key))}
        packages = self.inventory.packages
        wheels = {packages.manager_of(wheel).name: wheel for wheel in packages.wheels.values()}
        modules = {name: wheels[name].public_modules for name in self.suspects if name in wheels}
        # A package with nothing to import is cleared as soon as any other import has a harmless result.
        return {name for name in self.suspects if harmless and harmless.issuperset(modules.get(name, ()))}
