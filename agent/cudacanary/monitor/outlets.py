"""Deliver a notice to the desktop and to each address in the settings, once each."""

import logging
import time
from collections.abc import Callable

from cudacanary.errors import CanaryError
from cudacanary.monitor import remote
from cudacanary.monitor.notices import Notice
from cudacanary.monitor.schedule import Backoff
from cudacanary.system.settings import Settings

_log = logging.getLogger(__name__)
_BACKLOG_LIMIT = 10


class Outlets:
    def __init__(self, to_desktop: Callable[[Notice], bool], settings: Callable[[], Settings]) -> None:
        self._to_desktop, self._settings = to_desktop, settings
        self._backlogs: dict[str, list[Notice]] = {}
        self._problems: dict[str, str] = {}
        self._backoff = Backoff()

    @property
    def problem(self) -> str | None:
        return next(filter(None, map(self._problems.get, self._settings().notify)), None)

    @property
    def retry_due(self) -> float | None:
        return self._backoff.due

    def deliver(self, notice: Notice) -> bool:
        """True once anyone has it. An address that missed it then gets it later; if all did, the caller tries again."""
        shown, addresses = self._to_desktop(notice), self._settings().notify
        missed = [address for address in addresses if self._backlogs.get(address) or not self._send(notice, address)]
        if not shown and len(missed) == len(addresses):
            return False
        for address in missed:
            self._backlogs[address] = [*self._backlogs.get(address, ()), notice][-_BACKLOG_LIMIT:]
        if missed and self._backoff.due is None:
            self._backoff.fail(time.monotonic())
        return True

    def retry(self, now: float) -> None:
        if self._backoff.due is None or now < self._backoff.due:
            return
        self._backlogs = {address: self._backlogs.get(address, []) for address in self._settings().notify}
        for address, backlog in self._backlogs.items():
            while backlog and self._send(backlog[0], address):
                del backlog[0]
        if any(self._backlogs.values()):
            self._backoff.fail(time.monotonic())
        else:
            self._backoff = Backoff()

    def _send(self, notice: Notice, address: str) -> bool:
        try:
            remote.send(notice, address)
        except CanaryError as error:
            self._problems[address] = str(error)
            _log.warning("%s", error)
            return False
        self._problems.pop(address, None)
        _log.info("sent: %s", notice.title)
        return True
