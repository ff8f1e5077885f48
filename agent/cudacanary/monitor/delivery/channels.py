"""Deliver a notice to the desktop and to each address in the settings, once each."""

import logging
import time
from collections.abc import Callable

from cudacanary.errors import CanaryError
from cudacanary.monitor.delivery import remote
from cudacanary.monitor.schedule import Backoff
from cudacanary.presentation.notices import Notice
from cudacanary.system.settings import Settings

_log = logging.getLogger(__name__)
_BACKLOG_LIMIT = 10
_DESKTOP = ""
# Long enough for a notification service to start or restart. A server has none to wait for.
_DESKTOP_PATIENCE_S = 600


class Channels:
    def __init__(self, to_desktop: Callable[[Notice], bool], settings: Callable[[], Settings]) -> None:
        self._to_desktop, self._settings = to_desktop, settings
        self._backlogs: dict[str, list[Notice]] = {}
        self._problems: dict[str, str] = {}
        self._backoff, self._delivered_at = Backoff(), 0.0

    @property
    def _outlets(self) -> list[str]:
        return [_DESKTOP, *dict.fromkeys(self._settings().notify)]

    @property
    def problem(self) -> str | None:
        return next(filter(None, map(self._problems.get, self._settings().notify)), None)

    @property
    def retry_due(self) -> float | None:
        return self._backoff.due

    def deliver(self, notice: Notice) -> bool:
        """True once anyone has it. An outlet that missed it then gets it later; if all did, the caller tries again."""
        missed = [outlet for outlet in self._outlets if self._backlogs.get(outlet) or not self._send(notice, outlet)]
        if missed == self._outlets:
            return False
        for outlet in missed:
            self._backlogs[outlet] = [*self._backlogs.get(outlet, ()), notice][-_BACKLOG_LIMIT:]
        self._delivered_at = time.monotonic()
        if missed and self._backoff.due is None:
            self._backoff.fail(self._delivered_at)
        return True

    def retry(self, now: float) -> None:
        if self._backoff.due is None or now < self._backoff.due:
            return
        if now - self._delivered_at > _DESKTOP_PATIENCE_S:
            self._backlogs.pop(_DESKTOP, None)
        self._backlogs = {outlet: self._backlogs.get(outlet, []) for outlet in self._outlets}
        for outlet, backlog in self._backlogs.items():
            while backlog and self._send(backlog[0], outlet):
                del backlog[0]
        if any(self._backlogs.values()):
            self._backoff.fail(time.monotonic())
        else:
            self._backoff = Backoff()

    def _send(self, notice: Notice, address: str) -> bool:
        if address == _DESKTOP:
            return self._to_desktop(notice)
        try:
            remote.send(notice, address)
        except CanaryError as error:
            self._problems[address] = str(error)
            _log.warning("%s", error)
            return False
        self._problems.pop(address, None)
        _log.info("sent: %s", notice.title)
        return True
