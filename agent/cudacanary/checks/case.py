"""The facts about one framework that the checks share, and the faults still to be explained."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from cudacanary.checks.advice import Advisor
from cudacanary.frameworks.recipe import Build
from cudacanary.inventory.catalog import component_of
from cudacanary.inventory.cuda_folders import CudaFolders
from cudacanary.inventory.driver import Driver
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.package import Package
from cudacanary.inventory.packages import Dependency, Packages
from cudacanary.loaders.trace import Fault, Library, Trace
from cudacanary.report import Finding, Fix, Severity, Step
from cudacanary.snapshot import Snapshot
from cudacanary.system.host import Variables

_EVIDENCE_SHOWN = 3


@dataclass
class Case:
    inventory: Inventory
    build: Build
    hidden: list[Build]
    """Copies of the framework that come later on sys.path."""
    trace: Trace
    replay: Callable[[Build, Variables], Trace]
    """Answers "what if"."""
    driver: Driver
    has_gpu: bool
    """Whether the machine has, or had, an NVIDIA GPU, working or not."""
    last_good: Snapshot | None
    blamed: set[Package] = field(default_factory=set)
    """Packages that a finding already deals with."""
    settled: bool = False
    """Set by a finding that makes every later check beside the point."""

    @property
    def packages(self) -> Packages:
        return self.inventory.packages

    @cached_property
    def unexplained(self) -> list[Fault]:
        return list(self.trace.faults)

    @cached_property
    def dependencies(self) -> dict[str, Dependency]:
        return self.packages.dependencies(self.build.package) if self.build.package else {}

    @cached_property
    def stack(self) -> set[Package]:
        """The framework's package and all that it needs."""
        return set(filter(None, [self.build.package, *(d.installed for d in self.dependencies.values())]))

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
