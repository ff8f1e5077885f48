"""The result of diagnosing some environments. report_json.py gives it its public form."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.messages import Message, say, separated
from cudacanary.model.changes import Change, ChangeKind
from cudacanary.model.culprits import PackageRef
from cudacanary.model.finding import Finding, Kind, Severity, Trait
from cudacanary.model.locks import Hold


class Status(StrEnum):
    """From the most urgent to the least."""

    BROKEN = "broken"
    WARNING = "warning"
    CHECKING = "checking"
    OK = "ok"
    UNVERIFIED = "unverified"


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"


class Source(StrEnum):
    """How an environment was discovered."""

    COMMAND_LINE = "command line"
    SETTINGS = "settings"
    AGENT = "the agent"
    """Named on the running agent's command line."""
    PROJECT = "project folder"
    ACTIVE = "active"
    PIXI = "pixi"
    CONDA = "conda"
    PYENV = "pyenv"
    UV = "uv"
    PIPX = "pipx"
    POETRY = "Poetry"
    HATCH = "Hatch"
    PIPENV = "Pipenv"
    PDM = "PDM"
    VIRTUALENVWRAPPER = "virtualenvwrapper"
    PATH = "PATH"
    REGISTRY = "registry"
    JUPYTER = "Jupyter"
    INSTALLER = "your installer"
    """In a project folder where the user's own installer was seen running."""


class Probe(Struct, frozen=True):
    """The result of a GPU test or of the import tests."""

    outcome: Outcome
    detail: Message


class LibraryReport(Struct, frozen=True):
    name: str
    label: str
    """The library's product, such as cuDNN. Empty if unknown."""
    needed: str | None
    found: str | None
    path: str | None
    package: str | None
    problem: Message | None = None


class FrameworkReport(Struct, frozen=True):
    name: str
    label: str
    version: str
    cuda: str | None
    probe: Probe
    libraries: tuple[LibraryReport, ...] = ()
    add_ons: tuple[PackageRef, ...] = ()
    incidental: bool = False
    """Whether this is an unused build that other packages pulled in. It alone does not make a GPU environment."""

    @property
    def message(self) -> Message:
        if self.cuda:
            return say("{label} {version} (CUDA {cuda})", label=self.label, version=self.version, cuda=self.cuda)
        return say("{label} {version} (no CUDA)", label=self.label, version=self.version)

    def __str__(self) -> str:
        return str(self.message)


class Gpu(Struct, frozen=True):
    name: str
    compute_capability: str | None = None


class Machine(Struct, frozen=True):
    driver: str | None = None
    gpus: tuple[Gpu, ...] = ()
    system: str | None = None
    is_described: bool = False
    """Whether the GPU or the driver comes from --gpu or --driver, and not from this machine."""

    @property
    def message(self) -> Message:
        counts = Counter(gpu.name for gpu in self.gpus)
        names = [name if count == 1 else f"{count} x {name}" for name, count in counts.items()]
        gpus = separated(names) if names else say("No NVIDIA GPU")
        return say("{gpus}, driver {driver}", gpus=gpus, driver=self.driver) if self.driver else gpus

    def __str__(self) -> str:
        return str(self.message)


class Kept(Struct, frozen=True):
    """An environment's kept files."""

    states: tuple[int, ...] = ()
    """The history numbers of the kept states."""
    bytes: int = 0
    """The disk space that only the kept files use."""
    undo_to: int | None = None
    """The kept state that last worked, if a package change broke the environment."""
    problem: Message | None = None
    """Why a state could not be kept."""


class EnvironmentReport(Struct, frozen=True):
    name: str
    prefix: str
    id: str
    """What to pass as ENV: the prefix, or the interpreter where a prefix can hold several."""
    status: Status
    checked_at: str | None = None
    frameworks: tuple[FrameworkReport, ...] = ()
    changes: tuple[Change, ...] = ()
    findings: tuple[Finding, ...] = ()
    source: Source | None = None
    needs_adding: bool = False
    """Whether the GPU tests are held back until the user runs `add`."""
    constraints: tuple[str, ...] = ()
    """Set by `try`: the requirements that would keep the install from breaking the environment."""
    imports: Probe | None = None
    """The result of the import tests and the user's own test, if they ran."""
    smoke: Probe | None = None
    """The result of the smoke runs, or why there were none."""
    smoke_offer: tuple[str, ...] = ()
    """The commands that could have a smoke run, while the user has not decided on that."""
    tested: tuple[str, ...] = ()
    """What has passed, and so what a good verdict rests on: 'imports', 'uses', 'test' and the names of programs."""
    holds: tuple[Hold, ...] = ()
    kept: Kept | None = None
    compared_with: int | None = None
    """The number of the state that `changes` are relative to."""
    python: str | None = None
    packages: dict[str, str] | None = None
    """Every package's version. Only commands set this and `python`: the agent and the history use snapshots."""

    def has(self, kind: Kind) -> bool:
        return any(finding.kind is kind for finding in self.findings)

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.is_error]

    @property
    def alarms(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.is_alarm]

    @property
    def is_complete(self) -> bool:
        """Whether every check ran. If not, the absence of errors means nothing."""
        return not self.has(Kind.CHECK_FAILED)

    @property
    def is_good(self) -> bool:
        return self.is_complete and not self.errors

    @property
    def has_no_change_warnings(self) -> bool:
        """Whether there is no warning that could come from a comparison with an earlier state."""
        return not any(alarm.kind.has(Trait.WARNS_OF_CHANGE) for alarm in self.alarms)

    @property
    def imports_passed(self) -> bool:
        return self.imports is not None and self.imports.outcome is Outcome.PASSED

    def brought_up_to(self, later: "EnvironmentReport") -> "EnvironmentReport":
        """Return this verdict, with the time, the holds and the news of the lock file from a later check."""
        others = [each for each in self.findings if each.kind is not Kind.LOCK_DIFFERS]
        findings = [*others, *(each for each in later.findings if each.kind is Kind.LOCK_DIFFERS)]
        findings.sort(key=lambda each: list(Severity).index(each.severity))
        status = self.status
        if [each for each in findings if each.is_alarm] != self.alarms:
            status = status_of(findings, (each.probe for each in self.frameworks))
        return replace(self, status=status, checked_at=later.checked_at, findings=tuple(findings), holds=later.holds)

    @property
    def lock_finding(self) -> Finding | None:
        """The note or warning that the lock file has other versions than are installed."""
        return next((each for each in self.findings if each.kind is Kind.LOCK_DIFFERS), None)

    def has_passed(self, kind: Kind) -> bool:
        """Return whether the tests of the project that can find this kind of problem have passed."""
        probe = self.smoke if kind.has(Trait.SMOKE_RUN) else self.imports
        return probe is not None and probe.outcome is Outcome.PASSED

    @property
    def smoke_consent(self) -> tuple[str, ...]:
        """The arguments of the command that allows the offered smoke runs."""
        options = [word for command in self.smoke_offer for word in ("--smoke", command)]
        return ("add", self.id, *options) if options else ()

    @property
    def may_be_meant(self) -> bool:
        """Whether there is an error or warning that `accept` would clear."""
        acceptable_traits = Trait.REMEMBERED | Trait.WARNS_OF_CHANGE
        acceptable_kinds = (Kind.FRAMEWORK_GONE, Kind.CUDA_SUPPORT_LOST, Kind.GPU_BUILD_REPLACED, Kind.NO_CUDA_BUILD)
        if any(alarm.kind is Kind.GPU_WORK_FAILED for alarm in self.alarms):
            return True
        return any(alarm.kind.traits & acceptable_traits or alarm.kind in acceptable_kinds for alarm in self.alarms)

    @property
    def unused_gpu(self) -> Finding | None:
        """The warning that a framework has no CUDA although the machine has a GPU."""
        return next((alarm for alarm in self.alarms if alarm.kind is Kind.NO_CUDA_BUILD), None)

    @property
    def gpu_test_passed(self) -> bool:
        return any(framework.probe.outcome is Outcome.PASSED for framework in self.frameworks)

    @property
    def is_for_gpu(self) -> bool:
        return bool(self.errors) or any(not framework.incidental for framework in self.frameworks)

    @property
    def may_roll_back(self) -> bool:
        """Whether going back to the packages that last worked could fix the environment."""
        packages_moved = any(change.kind is ChangeKind.PACKAGE for change in self.changes)
        return packages_moved and any(not error.machine_wide for error in self.errors)

    @property
    def fix_options(self) -> tuple[str, ...] | None:
        """The options that `fix` needs to repair the environment, or None if it could only show advice."""
        if any(finding.fix and finding.fix.can_be_carried_out for finding in self.alarms):
            return ()
        return ("--rollback",) if self.may_roll_back else None

    @property
    def undo_options(self) -> tuple[str, ...] | None:
        """The options that `undo` needs to revert the breaking upgrade, or None if it cannot."""
        return ("--to", str(self.kept.undo_to)) if self.kept and self.kept.undo_to else None


class AgentStatus(Struct, frozen=True):
    running: bool
    pid: int | None = None
    problems: tuple[Message, ...] = ()
    """What keeps the agent from doing its whole job."""
    paused: bool = False
    paused_until: str | None = None
    stuck: bool = False
    """Whether the agent runs but checks nothing, so that its results may be out of date."""
    scans: int = 0
    """The number of scans finished since the agent started."""
    idle: bool = False
    """Whether no detected change is waiting for a scan, and every due alert has been attempted."""
    notes: tuple[Message, ...] = ()
    """The limits that the agent has reached. They are not failures."""


class Report(Struct, frozen=True):
    status: Status
    machine: Machine = Machine()
    environments: tuple[EnvironmentReport, ...] = ()
    agent: AgentStatus | None = None
    kept_bytes: int | None = None
    """The disk space that only the kept files use, over all environments."""


def status_of(findings: Sequence[Finding], probes: Iterable[Probe]) -> Status:
    severities = {finding.severity for finding in findings}
    if Severity.ERROR in severities:
        return Status.BROKEN
    if Severity.WARNING in severities:
        return Status.WARNING
    if any(finding.kind is Kind.CHECK_FAILED for finding in findings):
        return Status.UNVERIFIED
    return Status.OK if any(probe.outcome is Outcome.PASSED for probe in probes) else Status.UNVERIFIED


def overall_status(statuses: Iterable[Status]) -> Status:
    """Return the worst status, except that one `ok` outweighs any `unverified`."""
    return min(statuses, key=list(Status).index, default=Status.UNVERIFIED)


def timestamp(seconds: float | None = None) -> str:
    """Format seconds since the epoch as ISO 8601. The default is the current time."""
    moment = datetime.now(UTC) if seconds is None else datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="seconds")
