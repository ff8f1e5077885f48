"""What history knows about an environment when a diagnosis begins."""

from msgspec import Struct, field

from cudacanary.model.finding import Step
from cudacanary.model.imports import ImportRecord
from cudacanary.model.snapshot import Snapshot


class Proof(Struct, frozen=True):
    """The steps that each framework got through in a real run, in the state with this digest."""

    digest: str
    passed: dict[str, tuple[Step, ...]] = field(default_factory=dict)
    add_ons: dict[str, str] = field(default_factory=dict)
    """Each add-on that has loaded, and the framework that it loaded with. These outlast the digest."""
    stack_digest: str | None = None
    without_kernels: tuple[str, ...] = ()
    """The names of the add-ons whose import passes over the compiled files that do not fit."""
    ran_on: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The names of the GPUs on which each framework has run a kernel of its own."""

    def holds_for(self, snapshot: Snapshot) -> bool:
        """Whether it still counts. A package outside the stack does not bring back what a run has disproved."""
        return self.stack_digest == snapshot.stack_digest or self.digest == snapshot.digest


class Past(Struct, frozen=True):
    last_good: Snapshot | None = None
    proof: Proof | None = None
    baselines: dict[str, Snapshot] = field(default_factory=dict)
    """The last working state of each framework that has worked since, while something else was broken."""
    last_quiet: Snapshot | None = None
    """The last good state that had no warning of a change either. Such a warning stands until this moves on."""
    imports: ImportRecord = field(default_factory=ImportRecord)
    alarms: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The causes of the alarms in the latest two states, by their digests, the latest first."""

    def alarms_before(self, state: Snapshot) -> tuple[str, ...]:
        return next((causes for digest, causes in self.alarms.items() if digest != state.digest), ())

    def when_working(self, framework: str) -> Snapshot | None:
        return self.baselines.get(framework, self.last_good)

    @property
    def had_gpu(self) -> bool:
        return any(state and state.gpus for state in (self.last_good, *self.baselines.values()))
