"""Find the finding that explains an error. Only structured evidence counts, and it must not name something else."""

import re
from collections.abc import Iterable
from enum import IntEnum
from functools import cached_property

from msgspec import Struct

from cudacanary.inventory.nvidia.catalog import component_of, would_ship
from cudacanary.inventory.packages.installed import Modules
from cudacanary.model.culprits import FileRef
from cudacanary.model.finding import Area, Finding, Kind, Step
from cudacanary.tracebacks.chains import letters, split_at_site
from cudacanary.tracebacks.reading import PastedError
from cudacanary.tracebacks.wording import Symptom


class Match(IntEnum):
    """What a finding has in common with the error, from the weakest match to the strongest."""

    NOTHING = 0
    KIND = 1
    PACKAGE = 2
    FILE = 3
    LIBRARY = 4
    SYMBOL = 5


class Matcher(Struct, frozen=True, dict=True):
    error: PastedError
    modules: Modules

    def best_of(self, findings: Iterable[Finding]) -> Finding | None:
        """Return the best match. In a tie the first wins, because findings are sorted with the root cause first."""
        fitting = [(match, finding) for finding in findings if (match := self._match(finding))]
        return max(fitting, key=lambda pair: (pair[0], pair[1].is_error))[1] if fitting else None

    def _match(self, finding: Finding) -> Match:
        error, symptom, evidence = self.error, self.error.symptom, finding.evidence
        if error.is_users_own or (symptom and not symptom.likely):
            return Match.NOTHING
        if error.symbol and error.symbol in (symbol.partition("@")[0] for symbol in evidence.symbols):
            return Match.SYMBOL
        if self._was_raised_in(finding):
            return Match.FILE
        if not symptom or not symptom.may_come_from(finding.kind):
            return Match.NOTHING
        has_other_symbols = error.symbol and evidence.symbols
        if self._names_a_library(finding) and not has_other_symbols and finding.kind is not Kind.LIBRARY_SHARED:
            return Match.LIBRARY
        if self._names_the_package(finding, symptom):
            return Match.PACKAGE
        return Match.KIND if self._could_explain(finding, symptom) else Match.NOTHING

    def _was_raised_in(self, finding: Finding) -> bool:
        if not (file := finding.evidence.raised_in):
            return False
        if parts := split_at_site(file):
            return letters(parts[1]) in (letters(_inside_site(each)) for each in self._failing_files)
        # The file is outside site-packages, such as ctypes, where any package's library can fail.
        same_file = any(frame.path == file for frame in self.error.frames[:1])
        return same_file and bool(
            self._failing_packages & set(map(letters, finding.victims or [finding.framework or ""]))
        )

    def _names_a_library(self, finding: Finding) -> bool:
        files = [finding.evidence.library, *(each.name for each in finding.culprits if isinstance(each, FileRef))]
        names = {_file_name(file).lower() for file in files if file}
        # The evidence holds only the first of the libraries that a package lacks.
        suppliers = finding.blamed_packages if finding.is_error and finding.evidence.library else []
        return any(
            library.lower() in names or (component_of(library) and any(would_ship(each, library) for each in suppliers))
            for library in self.error.libraries
        )

    def _names_the_package(self, finding: Finding, symptom: Symptom) -> bool:
        """Return whether the finding blames the package that failed, or predicts that this package fails."""
        culprits, victims = set(map(letters, finding.blamed_packages)), set(map(letters, finding.victims))
        evidence, module, predicts_failure = finding.evidence, self.error.module, bool(victims & self._failing_packages)
        if not symptom.vague:
            return predicts_failure and not evidence.raised_in
        if evidence.library:  # a library fault would have given the loader's error, not Python's
            return False
        suspects = self._packages_of(module) if module else self._failing_packages
        is_culprit = finding.is_alarm and bool((culprits | victims) & suspects)
        return (predicts_failure and is_culprit) if evidence.raised_in else (predicts_failure or is_culprit)

    def _could_explain(self, finding: Finding, symptom: Symptom) -> bool:
        """Return whether the finding could explain an error that names no cause, such as "DLL load failed"."""
        error, evidence = self.error, finding.evidence
        is_about_the_machine = finding.kind.area in (Area.DRIVER, Area.GPU)
        if symptom.vague or evidence.raised_in or (finding.victims and self._failing_packages):
            return False
        if not (finding.is_error or is_about_the_machine or finding.kind is Kind.NO_CUDA_BUILD):
            return False
        names_its_cause = error.symbol or (error.libraries and symptom.key in ("missing-library", "damaged-library"))
        if names_its_cause and evidence.library:
            return False
        if symptom.step and finding.step and (symptom.step is Step.IMPORT) != (finding.step is Step.IMPORT):
            return False
        involved = self._failing_packages if symptom.step is Step.IMPORT else self._traceback_packages
        return not finding.framework or not involved or letters(finding.framework) in involved

    @cached_property
    def _failing_files(self) -> list[str]:
        """The installed file that the error names, and the one that raised it."""
        frame = self.error.raised_in
        return [*self.error.installed_files[:1], *([frame.path] if frame and frame.is_installed else [])]

    @cached_property
    def _failing_packages(self) -> set[str]:
        """The packages that own the failing files, or else the name of the user's failing file."""
        packages = {name for file in self._failing_files for name in self._packages_at(file)}
        return packages or {letters(_file_name(frame.path)) for frame in self.error.frames[:1] if ".py" in frame.path}

    @cached_property
    def _traceback_packages(self) -> set[str]:
        return {name for file in self.error.installed_files for name in self._packages_at(file)}

    def _packages_at(self, file: str) -> set[str]:
        inside = _inside_site(file)
        return self._packages_of(re.sub(r"[/\\]+", ".", inside)) | self._packages_by_prefix(inside)

    def _packages_by_prefix(self, inside: str) -> set[str]:
        """Return the packages of the path's longest prefix that is a module, for a path that lost its backslashes."""
        first = re.split(r"[/\\.]", inside)[0][:60]
        starts = (first[:length] for length in range(len(first), 0, -1))
        return next((self._packages_of(start) for start in starts if self.modules.provider(start)), set())

    def _packages_of(self, module: str) -> set[str]:
        """Return the module's top-level name and its package's name, both normalized with `letters`."""
        provider = self.modules.provider(module)
        return {letters(module.partition(".")[0]), *([letters(provider.name)] if provider else [])}


def _file_name(path: str) -> str:
    return re.split(r"[/\\]", path)[-1]


def _inside_site(path: str) -> str:
    return parts[1] if (parts := split_at_site(path)) else ""
