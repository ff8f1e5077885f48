"""What goes into a diagnosis and what comes out. The resident agent needs these and no more."""

from dataclasses import dataclass, field, replace

from cudacanary.report import EnvironmentReport, Machine, Step
from cudacanary.snapshot import Snapshot
from cudacanary.system.footprint import Footprint


@dataclass(frozen=True)
class Policy:
    run_scripts: bool
    """Whether the environment's activation scripts may be run."""
    no_probe_because: str | None
    """None to run the probes."""
    muted: tuple[str, ...] = ()
    """The ids of the findings that count only as notes."""
    variables: dict[str, str] = field(default_factory=dict)
    """The environment's own, from the settings."""
    trusted: bool = True
    """If not, its activation is kept from the driver's helper too: LD_PRELOAD there would run its code."""

    def without_probes(self) -> "Policy":
        return replace(self, run_scripts=False, no_probe_because="--no-probe was given")


@dataclass(frozen=True)
class Proof:
    """The steps that each framework got through in a real run, in the state with this digest."""

    digest: str
    passed: dict[str, tuple[Step, ...]] = field(default_factory=dict)
    add_ons: dict[str, str] = field(default_factory=dict)
    """Each add-on that has loaded, and the framework that it loaded with. These outlast the digest."""


@dataclass(frozen=True)
class Past:
    last_good: Snapshot | None = None
    proof: Proof | None = None
    baselines: dict[str, Snapshot] = field(default_factory=dict)
    """For the frameworks that have worked since, while something else was broken."""

    def when_working(self, framework: str) -> Snapshot | None:
        return self.baselines.get(framework, self.last_good)


@dataclass(frozen=True)
class Diagnosis:
    report: EnvironmentReport
    machine: Machine = field(default_factory=Machine)
    snapshot: Snapshot = field(default_factory=Snapshot)
    footprint: Footprint = field(default_factory=Footprint)
    proof: Proof | None = None
    """Present when the probes ran."""
    retry_later: bool = False
