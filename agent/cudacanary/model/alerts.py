"""What the user has been told about an environment."""

from enum import StrEnum

from msgspec import Struct

from cudacanary.model.finding import Cause


class Standing(StrEnum):
    """Whether an environment's errors are new. Errors that predate cudacanary are announced once, in a summary."""

    CURRENT = "current"
    INHERITED = "inherited"
    """Found by the very first discovery, and not checked yet."""
    ALREADY_BROKEN = "wreck"
    """Broken at the first discovery, and ever since."""


class AlertState(Struct, frozen=True):
    announced: tuple[Cause, ...] = ()
    standing: Standing = Standing.CURRENT
    broken: tuple[str, ...] = ()
    """The names that the alerts reported as broken, for the notice that they are repaired."""
    birth: tuple[str, ...] = ()
    """The identity of the environment that the alerts were about, which tells it from a later one at its path."""

    def has_announced(self, cause: Cause) -> bool:
        return any(known.includes(cause) for known in self.announced)
