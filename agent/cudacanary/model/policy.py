"""What a diagnosis may do in one environment."""

from dataclasses import dataclass, field, replace

from cudacanary.model.kinds import Kind
from cudacanary.sentences import common
from cudacanary.sentences.message import Message


@dataclass(frozen=True)
class Policy:
    may_run_code: bool
    """Whether anything that the environment chooses may run: its Python, its scripts, or a library that it preloads."""
    no_probe_because: Message | None
    """None to run the probes."""
    muted: tuple[Kind, ...] = ()
    """The kinds of finding that count only as notes."""
    variables: dict[str, str] = field(default_factory=dict)
    """The environment's own, from the settings."""

    def without_probes(self) -> "Policy":
        return replace(self, may_run_code=False, no_probe_because=common.NO_PROBE_FLAG())
