"""Find the finding that explains an error. Only structured evidence counts, and it must not name something else."""

import re
from collections.abc import Iterable
from enum import IntEnum
from functools import cached_property

from msgspec import Struct

from cudacanary.explaining.hints import Hint
from cudacanary.explaining.whereabouts import Whereabouts
from cudacanary.inventory.nvidia.catalog import component_of, would_ship
from cudacanary.inventory.packages.installed import Modules
from cudacanary.messages import Message, say
from cudacanary.model.changes import Change
from cudacanary.model.culprits import FileRef
from cudacanary.model.finding import Area, Finding, Kind, Step
from cudacanary.model.report import Report
from cudacanary.tracebacks.chains import letters, split_at_site
from cudacanary.tracebacks.reading import PastedError, Symptom

# The cause to suggest for each kind of finding, when only the error's text is available.
CAUSES = {
    "add-on-gpu": say("A compiled add-on has no code for this GPU. Install another build of it."),
    "add-on-mismatch": say(
        "A compiled add-on was built for another release of its framework or of CUDA. Install the build that matches."
    ),
    "compiler-mismatch": say("nvcc does not fit the framework's CUDA, the GPU or gcc. Use a toolkit that does."),
    "compiler-missing": say("CUDA's compiler is not found. Install nvcc for the framework's CUDA."),
    "cpu-unsupported": say("The build needs AVX, and the processor or the virtual machine lacks it."),
    "cuda-support-lost": say("A library was rebuilt without CUDA. Build it again with its CUDA flags."),
    "cuda-version": say(
        "The build needs a CUDA or cuDNN version that is not installed. Install that one, or a build for the one there."
    ),
    "dependency-drift": say(
        "NumPy, protobuf, MKL or a plugin has moved past what the framework works with. Move it back."
    ),
    "driver-mismatch": say("The driver was upgraded, and the old kernel module is still loaded. Reboot."),
    "driver-missing": say("The NVIDIA driver is not installed, or the container was started without the GPU."),
    "driver-module-missing": say("The kernel was upgraded, and has no NVIDIA module. Rebuild the module."),
    "driver-not-ready": say("The Fabric Manager is not running, or does not match the driver."),
    "driver-shadowed": say("A stub or an old libcuda is found before the driver's. Look at LD_LIBRARY_PATH."),
    "driver-stale": say("CUDA has failed since a suspend. Reload nvidia_uvm, or reboot."),
    "driver-too-old": say(
        "The driver is too old for the build's CUDA. Upgrade it, or install a build for an older CUDA."
    ),
    "driver-unusable": say("The driver has failed. Reboot, and then reinstall it."),
    "executable-stack": say("glibc 2.41 and later refuse this library. Upgrade its package."),
    "gpu-build-replaced": say("An install put a build without CUDA in place. Install the CUDA build again."),
    "gpu-hidden": say("CUDA_VISIBLE_DEVICES hides every GPU. Correct it."),
    "gpu-unsupported": say("The build has no code for this GPU, which is too new or too old for it."),
    "import-failed": say("One package has moved past what another works with. Move back the one that changed."),
    "library-damaged": say("A library is cut short, or is for another processor. Reinstall its package."),
    "library-deleted": say("Removing one package deleted a file that it shared with another. Reinstall the other."),
    "library-incompatible": say(
        "The C or C++ library that loads is older than the build needs. Upgrade it, or use an older build."
    ),
    "library-overwritten": say(
        "A package for another CUDA wrote its library over the right one. Remove it, and reinstall the right one."
    ),
    "library-shadowed": say(
        "Another copy of a library is found first. Look for a CUDA or cuDNN folder in LD_LIBRARY_PATH or PATH."
    ),
    "library-unreachable": say("The library is installed, but not in a folder that is searched."),
    "msvc-runtime": say("The Visual C++ runtime is missing or too old. Install Microsoft's latest."),
    "no-cuda-build": say("The framework was installed without CUDA. Install its CUDA build."),
    "no-gpu": say("The machine has no NVIDIA GPU."),
    "numpy-abi": say("A package was built for another NumPy. Upgrade that package, or move NumPy back."),
    "package-incomplete": say("An install was interrupted, and left a package incomplete. Reinstall it."),
    "package-shadowed": say("PYTHONPATH or the user site puts another copy of the framework first."),
    "python-mismatch": say("The package was built for another Python. Reinstall it."),
    "requirement-missing": say("A package that is needed is not installed for the Python that ran."),
    "requirement-version": say("A required package has the wrong version. `pip check` lists those."),
}


class Trail(Struct, frozen=True):
    """The change in an environment's history that may be behind an error which no finding explains."""

    time: str
    changes: tuple[Change, ...]
    is_involved: bool
    """Whether the error names these packages, or passes through them."""
    command: tuple[str, ...]
    """The command that failed, as far as the traceback shows it."""
    folder: str | None


class Answer(Struct, frozen=True):
    error: PastedError
    whereabouts: Whereabouts
    report: Report
    """Holds the error's environment if that was checked, with the finding that explains the error first."""
    hints: tuple[Hint, ...] = ()
    finding: Finding | None = None
    trail: Trail | None = None
    not_probed_because: Message | None = None

    @property
    def is_about_the_stack(self) -> bool:
        return bool(self.finding or self.error.likely_causes or any(hint.blames_the_stack for hint in self.hints))

    @property
    def is_cleared(self) -> bool:
        """Whether this is a known error that is no fault of the stack. An unknown error never is."""
        return bool(self.error.symptom) and not self.is_about_the_stack

    @property
    def guesses(self) -> tuple[Kind, ...]:
        return () if self.finding else self.error.likely_causes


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

    @property
    def involved_packages(self) -> set[str]:
        """The packages that the traceback passes through, and the one that the error names."""
        return self._traceback_packages | (self._packages_of(self.error.module) if self.error.module else set())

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
