"""What a check is given, and the explanations that it returns."""

import contextlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from cudacanary.binaries.errors import BadBinary
from cudacanary.binaries.fatbin import Fatbin, common_targets, fatbins
from cudacanary.frameworks.add_ons import AddOn, FileLoad, load_add_on
from cudacanary.frameworks.pairings import Breach, find_breaches
from cudacanary.frameworks.recipe import Build, Python
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.catalog import component_of
from cudacanary.inventory.nvidia.cuda_folders import CudaFolders
from cudacanary.inventory.nvidia.driver import Driver
from cudacanary.inventory.packages import Package
from cudacanary.inventory.packages.installed import Dependency, InstalledPackages
from cudacanary.inventory.packages.versions import Requirement
from cudacanary.loaders.trace import Fault, FaultKind, Library, Trace
from cudacanary.messages import Message, say
from cudacanary.model.culprits import Culprit, DriverRef, PackageRef
from cudacanary.model.finding import Evidence, Finding, Kind, Severity, Step
from cudacanary.model.remedies import PutBack, Remedy
from cudacanary.model.snapshot import Snapshot, Toolchain
from cudacanary.system.host import Variables

_EVIDENCE_SHOWN = 3


class MachineFacts(Struct, frozen=True, kw_only=True):
    inventory: Inventory
    driver: Driver
    has_gpu: bool
    """Whether the machine has, or had, an NVIDIA GPU, working or not."""
    libcuda: Library | None
    """The copy of the driver's library that the frameworks would load, on Linux."""
    asked_that_copy: bool
    """Whether the driver was queried through `libcuda`. False for an environment's own copy that may not be run."""

    @property
    def gpu_is_lost(self) -> bool:
        """Whether there should be a usable GPU, but the driver reports none."""
        driver = self.driver
        should_have = self.has_gpu or driver.failure is not None or driver.is_mismatched
        return should_have and self.asked_that_copy and not driver.usable and not driver.not_asked

    def lost_gpu(
        self, kind: Kind, message: Message, remedy: Remedy, culprit: Culprit | None = None, *details: Message
    ) -> Finding:
        """Build the error that explains a lost GPU, with the driver's response in its details."""
        culprits = (culprit or DriverRef(),)
        return Finding(kind, Severity.ERROR, message, culprits, remedy, (*self.driver.answer, *details))


class EnvironmentFacts(Struct, frozen=True, kw_only=True, dict=True):
    """All of an environment's packages, whichever framework they serve, and how they have changed."""

    inventory: Inventory
    builds: Sequence[Build]
    stack: Collection[str]
    """The names of the frameworks' packages and their dependencies, which the framework checks cover."""
    last_good: Snapshot | None
    last_quiet: Snapshot | None
    """Both snapshots are None for an environment that was recreated at the same path."""

    @property
    def packages(self) -> InstalledPackages:
        return self.inventory.packages

    @cached_property
    def changed(self) -> Mapping[str, PackageRef]:
        """The packages that were changed, added or removed since `last_quiet`."""
        return self.packages.changed_since(self.last_quiet) if self.last_quiet else {}

    def was_there(self, package: Package) -> bool:
        return self.last_quiet is not None and self.last_quiet.release_of(package.ref) is not None

    def put_back(self, *packages: PackageRef) -> PutBack:
        return PutBack(packages, (self.last_quiet or Snapshot()).packages_and_variables)


class Facts(Struct, frozen=True, kw_only=True, dict=True):
    """One framework in its environment. Expensive facts are computed on first use."""

    inventory: Inventory
    build: Build
    process: Python
    """The simulated process, after the replay has loaded the build."""
    replay: Callable[[Build, Variables], Trace]
    """Replays another copy, or this copy with other variables, for comparison."""
    driver: Driver
    has_gpu: bool
    """Whether the machine has, or had, an NVIDIA GPU, working or not."""
    last_good: Snapshot
    """The latest state in which this framework worked. It is empty where none is known."""
    last_quiet: Snapshot
    """The latest state without a warning of a change. It is empty where none is known."""
    toolchain: Toolchain | None
    add_ons: Sequence[AddOn]
    neighbours: Sequence[Build]
    """The environment's other frameworks."""

    @property
    def packages(self) -> InstalledPackages:
        return self.inventory.packages

    @property
    def trace(self) -> Trace:
        return self.process.trace

    @cached_property
    def dependencies(self) -> Mapping[str, Dependency]:
        return self.packages.dependencies(self.build.packages, self.build.cuda_extras)

    @cached_property
    def stack(self) -> frozenset[Package]:
        """The framework's packages and all that they need."""
        return frozenset(filter(None, [*self.build.packages, *(d.installed for d in self.dependencies.values())]))

    @cached_property
    def has_cuda_wheels(self) -> bool:
        """Whether any of the libraries that the framework's CUDA extra brings is installed."""
        return any(d.optional and d.installed and d.installed.binaries for d in self.dependencies.values())

    @cached_property
    def breaches(self) -> Sequence[Breach]:
        return list(find_breaches(self.build, self.dependencies, self.trace.faults, self.inventory))

    @cached_property
    def files(self) -> Sequence[Library]:
        """Every library that was loaded or that a fault suspects."""
        return list({library.path: library for library in self.trace.files}.values())

    @cached_property
    def add_on_loads(self) -> Sequence[tuple[AddOn, list[FileLoad]]]:
        """Each add-on and how its files load. It is empty while the framework itself fails to load."""
        if self.trace.fails_at_import:
            return []
        usable = (add_on for add_on in self.add_ons if self.build.cuda or add_on.links_framework)
        return [(add_on, load_add_on(add_on, self.build, self.process, self.inventory)) for add_on in usable]

    @cached_property
    def cuda_folders(self) -> CudaFolders:
        before = self.last_good.libraries
        return CudaFolders(self.inventory, (Path(before[name].path).parent for name in before if component_of(name)))

    @cached_property
    def searched_for_cuda(self) -> Sequence[Path]:
        """The folders in which Windows' loader looked for CUDA's DLLs, or would have."""
        lookups = (lookup for lookup in self.trace.lookups if lookup.name.startswith("cu"))
        return list(dict.fromkeys(attempt.place.folder for lookup in lookups for attempt in lookup.attempts))

    @cached_property
    def changed_parts(self) -> Sequence[PackageRef]:
        """The framework's distributions that were there when it last worked, and have since changed or gone."""
        if not self.build.package:
            return []
        ecosystem, moved = self.build.package.ecosystem, []
        for name in filter(self.build.recipe.is_own, self.last_good.releases(ecosystem)):
            now = self.packages.installed(name, ecosystem)
            if not now or self.has_moved(now):
                moved.append(self.sibling_ref(name))
        return moved

    def searches_path_for(self, library: str) -> bool:
        """Return whether Windows searches PATH for a DLL. Python 3.8 and later forbid that for an extension's DLLs."""
        return any(lookup.may_use_path for lookup in self.trace.lookups if lookup.name == library)

    def sibling_ref(self, name: str) -> PackageRef:
        """Return a reference to a package, installed or not, in the framework's ecosystem and folder."""
        return PackageRef(name, None, self.build.ref.ecosystem, self.build.ref.site)

    def has_moved(self, package: Package) -> bool:
        """Return whether the package had a different release when the framework last worked."""
        return self.last_good.release_of(package.ref) not in (None, package.release)

    def requirement_on_framework(self, package: Package) -> Requirement | None:
        """Return the package's version requirement on the framework, if it declares one."""
        needs = self.packages.requirements(package)
        return next((need for need in needs if need.versions and self.build.recipe.is_own(need.name)), None)

    def owner_of(self, library: Library) -> Package | None:
        return self.packages.owner(library.path)

    def gpu_targets(self, library: Library) -> Fatbin:
        """Return the GPU targets that a library has code for. An unreadable library has none."""
        with contextlib.suppress(OSError, BadBinary):
            return common_targets(list(fatbins(self.process.file_of(library))))
        return frozenset()

    def folder_with(self, fault: Fault) -> Path | None:
        """Return a folder that holds the library that the loader did not find, if there is one."""
        inventory, name = self.inventory, fault.name
        folders = [record.path.parent for record in self.packages.named(name)] + inventory.toolkits
        if before := self.last_good.libraries.get(name):
            folders.append(Path(before.path).parent)
        if inventory.host.windows:
            folders += inventory.host.folders(inventory.variables, "PATH")
            if fault.needed_by:
                folders.append(fault.needed_by.path.parent)
            folders += self.cuda_folders.all
        refused = {suspect.path for suspect in fault.suspects}
        return next((f for f in folders if f / name not in refused and inventory.disk.is_file(f / name)), None)


class Explanation(Struct, frozen=True):
    """A finding, with the faults and packages that it accounts for."""

    finding: Finding
    faults: Sequence[Fault] = ()
    packages: Sequence[str] = ()
    """The names of the packages that its remedy covers. Later checks skip them."""
    is_final: bool = False
    """Whether to skip all later checks."""


class Remaining(Struct, frozen=True):
    """The faults that are still unexplained, and the results of the earlier checks."""

    faults: tuple[Fault, ...] = ()
    dealt_with: frozenset[str] = frozenset()
    """The packages that an earlier explanation names."""
    findings: tuple[Finding, ...] = ()

    def after(self, explanation: Explanation) -> "Remaining":
        faults = tuple(fault for fault in self.faults if fault not in explanation.faults)
        return Remaining(faults, self.dealt_with.union(explanation.packages), (*self.findings, explanation.finding))

    def of_kind(self, kind: FaultKind) -> list[Fault]:
        return [fault for fault in self.faults if fault.kind is kind]

    def faults_involving(self, libraries: Iterable[Library]) -> list[Fault]:
        paths = {library.path for library in libraries}
        return [fault for fault in self.faults if any(suspect.path in paths for suspect in fault.suspects)]

    @property
    def accused(self) -> set[str]:
        """The packages that an earlier error or warning blames."""
        return {name for finding in self.findings if finding.is_alarm for name in finding.blamed_packages}

    @property
    def lacks_code_for_gpu(self) -> bool:
        """Whether the framework is already known to have nothing that the GPU and its driver can run."""
        return any(f.is_error and f.kind in (Kind.GPU_UNSUPPORTED, Kind.DRIVER_TOO_OLD) for f in self.findings)


def from_faults(
    kind: Kind,
    message: Message,
    faults: Sequence[Fault],
    culprits: Iterable[Culprit],
    remedy: Remedy,
    *details: Message,
) -> Finding:
    """Build a finding from faults: an error if any is certain, else a warning that a probe can disprove."""
    symbols = tuple(symbol for fault in faults for symbol in fault.symbols)
    return Finding(
        kind,
        Severity.ERROR if any(fault.certain for fault in faults) else Severity.WARNING,
        message,
        tuple(culprits),
        remedy,
        details=(*(say("{evidence}.", evidence=fault.evidence) for fault in faults[:_EVIDENCE_SHOWN]), *details),
        evidence=Evidence(faults[0].name, symbols) if faults else Evidence(),
        step=min((fault.step for fault in faults), key=list(Step).index, default=Step.GPU),
    )
