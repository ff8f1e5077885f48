"""What a diagnosis may do in one environment."""

from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from cudacanary.messages import Message, say
from cudacanary.model.finding import Kind

TEST_SECONDS, SMOKE_SECONDS = 300, 60

Smoke = tuple[tuple[str, ...], ...] | Literal["auto", "never"] | None
"""The commands that may have a smoke run. None if the user has not decided yet."""


class Mirrors(Struct, frozen=True):
    """The indexes that the user has chosen in place of PyPI and of PyTorch's own. An empty one means the original."""

    packages: str = ""
    pytorch: str = ""


class Policy(Struct, frozen=True):
    may_run_code: bool
    """Whether the environment's code may run: its Python, its scripts, or a library that it preloads."""
    no_probe_because: Message | None
    """Why the probes are skipped, or None to run them."""
    muted: tuple[Kind, ...] = ()
    """The kinds of finding that count only as notes."""
    variables: dict[str, str] = field(default_factory=dict)
    """The environment's own variables, from the settings."""
    project: str | None = None
    imports: tuple[str, ...] = ()
    test: tuple[str, ...] = ()
    test_seconds: int = TEST_SECONDS
    smoke: Smoke = None
    smoke_seconds: int = SMOKE_SECONDS
    mirrors: Mirrors = Mirrors()
    is_asked_for: bool = False
    """Whether the user asked for this check, so that even the programs that no change has reached are run."""
    is_unattended: bool = False
    """Whether the agent runs it by itself, so that smoke runs wait while the machine is on battery."""
    probes_follow: bool = False
    """Whether a scan with probes comes next. If so, a problem that only a probe can confirm is not an error yet."""
    in_a_hurry: bool = False
    """Whether to import only what a change can affect, and to stop at the first new failure."""
    is_retry: bool = False
    """Whether this state has been tested before, so that no test is worth running while the GPU is busy."""

    @property
    def allows_smoke_runs(self) -> bool:
        return bool(self.smoke) and self.smoke != "never"

    def without_probes(self) -> "Policy":
        return replace(self, may_run_code=False, no_probe_because=say("--no-probe was given"))
