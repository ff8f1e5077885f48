"""Deliver a notice to the desktop, the shell's prompt and each address in the settings, once each."""

import logging
from collections.abc import Callable

from cudacanary.errors import CanaryError
from cudacanary.messages import Message
from cudacanary.monitor.delivery import news, remote
from cudacanary.monitor.timers import Backoff
from cudacanary.presentation.notices import Notice
from cudacanary.system.files.folders import Folders
from cudacanary.system.settings import Settings

_log = logging.getLogger(__name__)
_BACKLOG_LIMIT = 10
_DESKTOP = ""
# How long to retry the desktop: enough for a notification service to start or restart. Servers have none.
_DESKTOP_PATIENCE_S = 600


class Channels:
    def __init__(
        self,
        to_desktop: Callable[[Notice], bool],
        folders: Folders,
        settings: Callable[[], Settings],
        clock: Callable[[], float],
    ) -> None:
        self._news = folders.news
        self._to_desktop, self._settings, self._clock = to_desktop, settings, clock
        self._backlogs: dict[str, list[Notice]] = {}
        self._problems: dict[str, Message] = {}
        self._backoff, self._delivered_at = Backoff(), 0.0

    @property
    def _channels(self) -> list[str]:
        return [_DESKTOP, *dict.fromkeys(self._settings().notify)]

    @property
    def problem(self) -> Message | None:
        return next(filter(None, map(self._problems.get, self._settings().notify)), None)

    @property
    def retry_due(self) -> float | None:
        return self._backoff.due

    def show_here(self, notice: Notice) -> None:
        """Show a notice on the desktop and at the prompt, without retrying."""
        news.leave(notice, self._news)
        self._to_desktop(notice)

    def deliver(self, notice: Notice) -> bool:
        """Send a notice and return whether any channel accepted it. If so, the other channels are retried later."""
        missed = [each for each in self._channels if self._backlogs.get(each) or not self._send(notice, each)]
        if not news.leave(notice, self._news) and missed == self._channels:
            return False
        for channel in missed:
            self._backlogs[channel] = [*self._backlogs.get(channel, ()), notice][-_BACKLOG_LIMIT:]
        self._delivered_at = self._clock()
        if missed and self._backoff.due is None:
            self._backoff = self._backoff.after_failure(self._delivered_at)
        return True

    def retry(self) -> None:
        now = self._clock()
        if self._backoff.due is None or now < self._backoff.due:
            return
        if now - self._delivered_at > _DESKTOP_PATIENCE_S:
            self._backlogs.pop(_DESKTOP, None)
        self._backlogs = {channel: self._backlogs.get(channel, []) for channel in self._channels}
        for channel, backlog in self._backlogs.items():
            while backlog and self._send(backlog[0], channel):
                del backlog[0]
        self._backoff = self._backoff.after_failure(self._clock()) if any(self._backlogs.values()) else Backoff()

    def _send(self, notice: Notice, address: str) -> bool:
        if address == _DESKTOP:
            return self._to_desktop(notice)
        try:
            remote.send(notice, address)
        except CanaryError as error:
            self._problems[address] = error.message
            _log.warning("%s", error)
            return isinstance(error, remote.MayHaveArrived)
        self._problems.pop(address, None)
        _log.info("sent: %s", notice.in_english)
        return True
