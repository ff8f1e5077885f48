"""The agent's latest report, in a file that `status` can read at once."""

import logging
from collections.abc import Callable

from cudacanary.codec import to_json
from cudacanary.report import Report
from cudacanary.system.folders import Folders, write_private

_log = logging.getLogger(__name__)


class Board:
    def __init__(self, folders: Folders, show: Callable[[Report], None]) -> None:
        self._folders, self._show = folders, show
        self._report: Report | None = None
        self._is_shown = False

    def forget(self) -> None:
        """Show the next report even if it is the same."""
        self._is_shown = False

    def publish(self, report: Report) -> None:
        if report != self._report:
            _log_changes(self._report, report)
            self._report, self._is_shown = report, False
            try:
                write_private(self._folders.status, to_json(report))
            except OSError as error:
                _log.warning("cannot write %s: %s", self._folders.status, error)
        if not self._is_shown:
            self._show(report)
            self._is_shown = True


def _log_changes(before: Report | None, after: Report) -> None:
    earlier = {(e.id, e.status, *(f.reason for f in e.errors)) for e in before.environments} if before else set()
    for environment in after.environments:
        if (environment.id, environment.status, *(f.reason for f in environment.errors)) not in earlier:
            cause = "".join(f": {error.title}" for error in environment.errors[:1])
            _log.info("%s is %s%s", environment.name, environment.status, cause)
