"""What history knows about an environment when a diagnosis begins."""

from dataclasses import dataclass, field

from cudacanary.model.report import Step
from cudacanary.model.snapshot import Snapshot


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
