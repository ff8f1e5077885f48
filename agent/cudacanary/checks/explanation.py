"""The result of a check, and the state that is passed from one check to the next."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from cudacanary.loaders.trace import Fault, FaultKind, Library
from cudacanary.messages import Message, say
from cudacanary.model.culprits import Culprit
from cudacanary.model.finding import Evidence, Finding, Kind, Severity, Step
from cudacanary.model.remedies import Remedy

_EVIDENCE_SHOWN = 3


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
