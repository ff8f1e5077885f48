"""What the user has been told about an environment."""

from enum import StrEnum

from msgspec import Struct

from cudacanary.model.finding import Cause


class Standing(StrEnum):
    """Whether an environment's errors are news. Those that were there before cudacanary was are summed up once."""

    CURRENT = "current"
    INHERITED = "inherited"
    """Found by the very first discovery, and not judged yet."""
    ALREADY_BROKEN = "wreck"
    """Broken then, and ever since."""


class AlertState(Struct, frozen=True):
    announced: tuple[Cause, ...] = ()
    standing: Standing = Standing.CURRENT
    broken: tuple[str, ...] = ()
    """What the alerts called broken, for the notice of its repair."""
    birth: tuple[str, ...] = ()
    """That of the environment which they were about."""

    def has_announced(self, cause: Cause) -> bool:
        return any(known.includes(cause) for known in self.announced)
