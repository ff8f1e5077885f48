"""The facts about one framework that the checks share, and the faults still to be explained."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from cudacanary.checks.advice import Advisor
from cudacanary.frameworks.add_ons import AddOn, Loaded, load_add_on
from cudacanary.frameworks.recipe import Build
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.catalog import component_of
from cudacanary.inventory.nvidia.cuda_folders import CudaFolders
from cudacanary.inventory.nvidia.driver import Driver
from cudacanary.inventory.packages import Package
from cudacanary.inventory.packages.installed import Dependency, InstalledPackages
from cudacanary.loaders.trace import Fault, Library, Trace
from cudacanary.model.report import Finding, Fix, Severity, Step
from cudacanary.model.snapshot import Snapshot
from cudacanary.system.host import Variables

if TYPE_CHECKING:
    from cudacanary.frameworks.recipe import Python

_EVIDENCE_SHOWN = 3


@dataclass
class Case:
    inventory: Inventory
    build: Build
    hidden: list[Build]
    """Copies of the framework that come later on sys.path."""
    process: "Python"
    replay: Callable[[Build, Variables], Trace]
    """Answers "what if"."""
    driver: Driver
    has_gpu: bool
    """Whether the machine has, or had, an NVIDIA GPU, working or not."""
    last_good: Snapshot | None
    """The latest state in which this framework worked."""
    add_ons: list[AddOn] = field(default_factory=list)
    neighbours: list[Build] = field(default_factory=list)
    """The environment's other frameworks."""
    blamed: set[Package] = field(default_factory=set)
    """Packages that a finding already deals with."""
    awaited: set[str] = field(default_factory=set)
    """Packages that a fix already installs."""
    no_code_for_gpu: bool = False
    """Then a newer driver would not help."""
    settled: bool = False
    """Set by a finding that makes every later check beside the point."""

    @property
    def packages(self) -> InstalledPackages:
        return self.inventory.packages

    @property
    def trace(self) -> Trace:
        return self.process.trace

    @cached_property
    def unexplained(self) -> list[Fault]:
        return list(self.trace.faults)

    @cached_property
    def dependencies(self) -> dict[str, Dependency]:
        return self.packages.dependencies(self.build.packages, self.build.cuda_extras)

    @cached_property
    def stack(self) -> set[Package]:
        """The framework's package and all that it needs."""
        return set(filter(None, [*self.build.packages, *(d.installed for d in self.dependencies.values())]))

    @cached_property
    def advisor(self) -> Advisor:
        return Advisor(self.inventory, self.build, self.dependencies, self.last_good)

    @cached_property
    def cuda_folders(self) -> CudaFolders:
        before = self.last_good.libraries if self.last_good else {}
        return CudaFolders(self.inventory, (Path(before[name].path).parent for name in before if component_of(name)))

    @cached_property
    def files(self) -> list[Library]:
        """Every file that was loaded or is under suspicion."""
        suspects = (suspect for fault in self.trace.faults for suspect in fault.suspects)
        return list({library.path: library for library in (*self.trace.libraries, *suspects)}.values())

    @cached_property
    def loaded_add_ons(self) -> list[tuple[AddOn, list[Loaded]]]:
        """None while the framework itself fails to load."""
        if any(fault.certain and fault.step is Step.IMPORT for fault in self.trace.faults):
            return []
        usable = (add_on for add_on in self.add_ons if self.build.cuda or add_on.links_framework)
        return [(add_on, load_add_on(add_on, self.build, self.process, self.inventory)) for add_on in usable]

    def folder_with(self, fault: Fault) -> Path | None:
        """Where a missing library is on disk all the same."""
        host, name = self.inventory.host, fault.name
        before = self.last_good.libraries.get(name) if self.last_good else None
        folders = [record.path.parent for record in self.packages.named(name)] + self.inventory.toolkits
        folders += [Path(before.path).parent] if before else []
        if host.windows:
            folders += host.folders(self.inventory.variables, "PATH")
            folders += [*([fault.needed_by.path.parent] if fault.needed_by else []), *self.cuda_folders.all]
        refused = {suspect.path for suspect in fault.suspects}
        return next((f for f in folders if os.path.isfile(f / name) and f / name not in refused), None)

    def claim(self, explains: Callable[[Fault], object]) -> list[Fault]:
        claimed = [fault for fault in self.unexplained if explains(fault)]
        self.unexplained[:] = [fault for fault in self.unexplained if fault not in claimed]
        return claimed

    def claim_files(self, libraries: Iterable[Library]) -> list[Fault]:
        paths = {library.path for library in libraries}
        return self.claim(lambda fault: any(suspect.path in paths for suspect in fault.suspects))

    def finding(
        self,
        id: str,
        title: str,
        faults: Sequence[Fault],
        culprits: Iterable[object],
        fix: Fix,
        detail: str = "",
    ) -> Finding:
        """An error where the replay shows a failure. Without one it is a risk that a GPU run can rule out."""
        evidence = [f"{fault.evidence}." for fault in faults[:_EVIDENCE_SHOWN]]
        return Finding(
            id,
            Severity.ERROR if any(fault.certain for fault in faults) else Severity.WARNING,
            title,
            "\n".join(filter(None, [*evidence, detail])),
            tuple(map(str, culprits)),
            fix,
            self.build.name,
            min((fault.step for fault in faults), key=list(Step).index, default=Step.GPU),
            library=faults[0].name if faults else None,
        )

    def verdict(
        self, id: str, severity: Severity, title: str, detail: str, culprits: Iterable[object], fix: Fix
    ) -> Finding:
        """A finding that rests on no replay, and that no probe can disprove."""
        return Finding(id, severity, title, detail, tuple(map(str, culprits)), fix, self.build.name)
