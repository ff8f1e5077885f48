"""What a diagnosis may do in one environment."""

from dataclasses import dataclass, field, replace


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
