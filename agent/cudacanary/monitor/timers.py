"""Timers that wait for changes to stop, or wait longer after each failure. The caller supplies the time."""

from msgspec import Struct
from msgspec.structs import replace

QUIET_S = 1.0
# Files that never stop changing must not delay a scan for ever.
NOISE_LIMIT_S = 60.0
FIRST_RETRY_S, LAST_RETRY_S = 2.0, 120.0


class Settling(Struct, frozen=True):
    """A wait for a series of changes to stop (a debounce)."""

    due: float
    noisy_since: float | None = None


def after_change(wait: Settling | None, now: float) -> Settling:
    """Start or extend a wait because of a change."""
    since = wait.noisy_since if wait and wait.noisy_since is not None else now
    return Settling(min(now + QUIET_S, since + NOISE_LIMIT_S), since)


def no_later_than(wait: Settling | None, when: float) -> Settling:
    """Start or shorten a wait so that it ends by `when`. A wait for changes to stop is not shortened."""
    return wait if wait and (wait.noisy_since is not None or wait.due <= when) else Settling(when)


class Backoff(Struct, frozen=True):
    """A wait that grows with each failure."""

    due: float | None = None
    next_wait: float = FIRST_RETRY_S
    longest: float = LAST_RETRY_S
    growth: float = 2

    def after_failure(self, now: float) -> "Backoff":
        return replace(self, due=now + self.next_wait, next_wait=min(self.growth * self.next_wait, self.longest))

    def is_over(self, now: float) -> bool:
        return self.due is None or now >= self.due
