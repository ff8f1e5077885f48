"""The plain data that a diagnosis produces. report.schema.json describes its JSON form."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum

from cudacanary.text import printable, shorten

TITLE_LIMIT = 120
CULPRIT_LIMIT = 4

Command = tuple[str, ...]


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"


class Status(StrEnum):
    BROKEN = "broken"
    WARNING = "warning"
    CHECKING = "checking"
    OK = "ok"
    UNVERIFIED = "unverified"


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"


class Step(StrEnum):
    """The stages of a framework's life, in order. The probe goes through all but the last."""

    IMPORT = "import"
    LIBRARIES = "libraries"
    GPU = "gpu"
    LATER = "later"


@dataclass(frozen=True)
class Fix:
    summary: str
    commands: tuple[Command, ...] = ()


@dataclass(frozen=True)
class Finding:
    id: str
    severity: Severity
    title: str
    detail: str = ""
    culprits: tuple[str, ...] = ()
    fix: Fix = Fix("")
    framework: str | None = None
    step: Step | None = None
    """Where the failure is expected. A probe that gets past this step disproves it."""
    machine_wide: bool = False
    library: str | None = None
    """The file name of the library that fails, where one does."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "title", shorten(printable(self.title), TITLE_LIMIT))
        object.__setattr__(self, "culprits", tuple(dict.fromkeys(self.culprits))[:CULPRIT_LIMIT])

    @property
    def is_for_fix(self) -> bool:
        """Whether to give a CPU build a GPU is the user's decision, and no repair."""
        return self.severity is not Severity.NOTE and self.id != "no-cuda-build"

    @property
    def reason(self) -> str:
        """Stays the same for as long as the cause does."""
        return " ".join([self.id, *self.culprits])


@dataclass(frozen=True)
class Change:
    what: str
    before: str | None
    after: str | None

    def __str__(self) -> str:
        if self.before is None:
            return f"{self.what} {self.after} added"
        if self.after is None:
            return f"{self.what} {self.before} removed"
        return f"{self.what} from {self.before} to {self.after}"


@dataclass(frozen=True)
class Probe:
    outcome: Outcome
    detail: str


@dataclass(frozen=True)
class LibraryReport:
    name: str
    label: str
    """Its product, such as cuDNN. Empty where that is not known."""
    needed: str | None
    found: str | None
    path: str | None
    package: str | None
    problem: str | None = None


@dataclass(frozen=True)
class FrameworkReport:
    name: str
    label: str
    version: str
    cuda: str | None
    probe: Probe
    libraries: tuple[LibraryReport, ...] = ()
    add_ons: tuple[str, ...] = ()
    incidental: bool = False
    """A CPU build that other packages bring along, and that makes no GPU environment."""

    def __str__(self) -> str:
        return f"{self.label} {self.version} ({f'CUDA {self.cuda}' if self.cuda else 'no CUDA'})"


@dataclass(frozen=True)
class Gpu:
    name: str
    compute_capability: str | None = None


@dataclass(frozen=True)
class Machine:
    driver: str | None = None
    gpus: tuple[Gpu, ...] = ()

    def __str__(self) -> str:
        names = [gpu.name for gpu in self.gpus]
        gpus = [f"{n} x {name}" if (n := names.count(name)) > 1 else name for name in dict.fromkeys(names)]
        return ", ".join((gpus or ["No NVIDIA GPU"]) + ([f"driver {self.driver}"] if self.driver else []))


@dataclass(frozen=True)
class EnvironmentReport:
    name: str
    prefix: str
    id: str
    """What to pass as ENV: the prefix, or the interpreter where a prefix can hold several."""
    status: Status
    checked_at: str | None = None
    frameworks: tuple[FrameworkReport, ...] = ()
    changes: tuple[Change, ...] = ()
    findings: tuple[Finding, ...] = ()
    source: str | None = None
    """How it came to be known."""
    needs_adding: bool = False
    """Its GPU tests wait for `add`."""
    constraints: tuple[str, ...] = ()
    """From `try`: what would keep the install from breaking it."""

    @property
    def is_for_gpu(self) -> bool:
        return any(not framework.incidental or self.errors for framework in self.frameworks)

    @property
    def fix_options(self) -> tuple[str, ...] | None:
        """How `fix` would mend it, or None where it could only show advice."""
        if any(finding.fix.commands and finding.is_for_fix for finding in self.alarms):
            return ()
        # Variables, the driver and Python have capitals.
        packages_moved = any(change.what[:1].islower() for change in self.changes)
        return ("--rollback",) if packages_moved and any(not error.machine_wide for error in self.errors) else None

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity is Severity.ERROR]

    @property
    def alarms(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity is not Severity.NOTE]


@dataclass(frozen=True)
class AgentStatus:
    running: bool
    pid: int | None = None
    problems: tuple[str, ...] = ()
    """What keeps the agent from doing its whole job."""
    paused: bool = False
    paused_until: str | None = None
    stuck: bool = False
    """It runs, but checks nothing, so its results may be out of date."""
    scans: int = 0
    """How many scans it has finished since it started."""
    idle: bool = False
    """Nothing that it has noticed is waiting for a scan, and every alert that is due has been tried."""


@dataclass(frozen=True)
class Report:
    schema: int = field(default=1, kw_only=True)
    status: Status
    machine: Machine = Machine()
    environments: tuple[EnvironmentReport, ...] = ()
    agent: AgentStatus | None = None


def status_of(findings: Sequence[Finding], probes: Iterable[Probe]) -> Status:
    severities = {finding.severity for finding in findings}
    if Severity.ERROR in severities:
        return Status.BROKEN
    if Severity.WARNING in severities:
        return Status.WARNING
    if any(finding.id == "check-failed" for finding in findings):
        return Status.UNVERIFIED
    return Status.OK if any(probe.outcome is Outcome.PASSED for probe in probes) else Status.UNVERIFIED


def overall_status(statuses: Iterable[Status]) -> Status:
    """The worst of them, except that one `ok` outweighs any `unverified`."""
    return min(statuses, key=list(Status).index, default=Status.UNVERIFIED)


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
