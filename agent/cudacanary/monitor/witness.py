"""Find running installers, and record as trusted each environment that the user's own installer is changing."""

import contextlib
import time
from collections.abc import Callable

from cudacanary.discovery.known import trust_milestone
from cudacanary.errors import CanaryError
from cudacanary.history.store import History
from cudacanary.installers.activity import Activity, running_installers
from cudacanary.inventory.environment.locate import environment_at

# Listing processes takes some milliseconds, and a busy home folder would trigger it for every file.
_POLL_INTERVAL_S = 0.25


class InstallerTracker:
    def __init__(self, history: History, on_new: Callable[[], None]) -> None:
        self._history, self._on_new = history, on_new
        self._seen: set[str] = set()
        self._next_poll = 0.0

    def running_installers(self) -> list[Activity]:
        installers = running_installers()
        environments = (environment_at(prefix) for installer in installers for prefix in installer.trusted_prefixes)
        for milestone in {trust_milestone(each) for each in environments if each} - self._seen:
            with contextlib.suppress(CanaryError):
                if self._history.is_first(milestone):
                    self._on_new()
                self._seen.add(milestone)
        return installers

    def poll(self) -> None:
        """Check for installers. Call this at the first sign of a change, since uv may exit before a scan is due."""
        if time.monotonic() >= self._next_poll:
            self._next_poll = time.monotonic() + _POLL_INTERVAL_S
            self.running_installers()
