"""When something that was disturbed has settled. Times come from the caller's clock."""

from dataclasses import dataclass

QUIET_S = 1.0
# Something that never goes quiet, and an installer that never ends, must not hold a scan off for ever.
NOISE_LIMIT_S = 60.0
DEEP_NOISE_LIMIT_S = 5 * 60.0
INSTALLER_LIMIT_S = 15 * 60.0
FIRST_RETRY_S, LAST_RETRY_S = 2.0, 120.0


@dataclass
class Settling:
    due: float | None = None
    _noisy_since: float | None = None
    _installing_since: float | None = None

    def at(self, when: float) -> None:
        """No later than then, unless it is already waiting for quiet."""
        if self.due is None or (self._noisy_since is None and when < self.due):
            self.due = when

    def disturb(self, now: float) -> None:
        if self._noisy_since is None:
            self._noisy_since = now
        self.due = min(now + QUIET_S, self._noisy_since + NOISE_LIMIT_S)

    def hold_for_installer(self, now: float) -> bool:
        """Returns whether it still waits. The quiet after an installer bridges the gap to the next one."""
        if self._installing_since is None:
            self._installing_since = now
        if now - self._installing_since >= INSTALLER_LIMIT_S:
            return False
        self._noisy_since = now
        self.due = now + QUIET_S
        return True

    def installer_ended(self) -> None:
        self._installing_since = None

    def take(self, now: float) -> bool:
        """Whether it is due, in which case it is not due again until the next disturbance."""
        if self.due is None or now < self.due:
            return False
        self.due = self._noisy_since = None
        return True


@dataclass
class Backoff:
    """Waits twice as long after each failure."""

    due: float | None = None
    _wait: float = FIRST_RETRY_S

    def fail(self, now: float) -> None:
        self.due, self._wait = now + self._wait, min(2 * self._wait, LAST_RETRY_S)

    def is_over(self, now: float) -> bool:
        return self.due is None or now >= self.due
