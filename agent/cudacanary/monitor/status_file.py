"""The agent's latest report, in a file that `status` can read at once."""

import contextlib
import logging
import os
from collections.abc import Callable
from dataclasses import replace

from cudacanary.codec import to_json
from cudacanary.model.report import AgentStatus, Report, Status
from cudacanary.system.folders import Folders, write_private

_log = logging.getLogger(__name__)


class StatusFile:
    def __init__(self, folders: Folders, show: Callable[[Report], None]) -> None:
        self._folders, self._show = folders, show
        self._report: Report | None = None
        self._is_shown = self._is_written = False

    def forget(self) -> None:
        """Show the next report even if it is the same."""
        self._is_shown = False

    def publish(self, report: Report) -> None:
        if report != self._report:
            _log_changes(self._report, report)
            self._report, self._is_shown, self._is_written = report, False, False
        if not self._is_written:
            self._write(report)
        if not self._is_shown:
            self._show(report)
            self._is_shown = True

    def mark_stuck(self, problem: str) -> None:
        """Until the next report."""
        report = self._report or Report(Status.CHECKING)
        self.publish(replace(report, agent=AgentStatus(True, os.getpid(), (problem,), stuck=True)))

    def beat(self) -> None:
        """The file's time tells `status` that the agent still answers."""
        try:
            os.utime(self._folders.status)
        except OSError:
            self._is_written = False

    def sign_off(self) -> None:
        """Its absence tells `status` that the agent was killed."""
        if self._report:
            self._write(replace(self._report, agent=AgentStatus(False)))

    def _write(self, report: Report) -> None:
        for _ in range(2):
            try:
                write_private(self._folders.status, to_json(report))
            except OSError:  # on a full disk the old report is out of date, and its room may be enough
                with contextlib.suppress(OSError):
                    self._folders.status.unlink()
            else:
                self._is_written = True
                return


def _log_changes(before: Report | None, after: Report) -> None:
    earlier = {(e.id, e.status, *(f.reason for f in e.errors)) for e in before.environments} if before else set()
    for environment in after.environments:
        if (environment.id, environment.status, *(f.reason for f in environment.errors)) not in earlier:
            cause = "".join(f": {error.title}" for error in environment.errors[:1])
            _log.info("%s is %s%s", environment.name, environment.status, cause)
