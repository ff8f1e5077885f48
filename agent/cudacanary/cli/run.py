"""`cudacanary run`: wires the monitor to the desktop."""

import contextlib
import logging
import logging.handlers
import os
import signal
import sys
from collections.abc import Sequence

from cudacanary.cli import complain
from cudacanary.cli.context import Context
from cudacanary.desktop.notifications import NotDelivered
from cudacanary.desktop.session import open_desktop
from cudacanary.errors import CanaryError
from cudacanary.inventory.known import WHERE_LOOKED, Known
from cudacanary.monitor.agent import Agent
from cudacanary.monitor.notices import Notice
from cudacanary.report import Report, Status
from cudacanary.system.folders import Folders
from cudacanary.system.instance import Request, only_instance
from cudacanary.text import printable

_log = logging.getLogger(__name__)


def run(words: Sequence[str], *, tray: bool) -> int:
    context = Context()
    only = []
    for word in words:
        try:
            only.append(Known.of(context.resolve(word), named=True))
        except CanaryError as error:
            complain(error)
    if words and not only:
        return 2

    with only_instance(context.folders), contextlib.closing(open_desktop(context.host)) as desktop:
        os.chdir(context.folders.state)  # on Windows the working folder cannot be deleted
        _start_log(context.folders)
        icon, said_nothing_found = None, False

        def deliver(notice: Notice) -> bool:
            try:
                desktop.notify(notice)
            except NotDelivered as reason:
                _log.warning("could not show %r, and will try again: %s", notice.title, reason)
                return False
            _log.info("alert: %s", " | ".join([notice.title, *notice.lines]))
            return True

        def show(report: Report) -> None:
            nonlocal said_nothing_found
            if icon:
                icon.show(report)
            if not report.environments and report.status is not Status.CHECKING and not said_nothing_found:
                said_nothing_found = True
                _log.info("no GPU framework in %s; to name one: cudacanary run /path/to/environment", WHERE_LOOKED)

        agent = Agent(context.host, context.folders, only, deliver, show)
        if tray:
            from cudacanary.desktop.menu import Actions
            from cudacanary.desktop.tray import Tray

            actions = Actions(lambda: agent.request(Request.CHECK), lambda: agent.request(Request.STOP))
            icon = Tray(desktop.create_icon(), actions)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: agent.request(Request.STOP))
        _log.info("started; `cudacanary status` shows its results and `cudacanary stop` ends it")
        agent.run()
        _log.info("stopped")
    return 0


class _OneLine(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


def _start_log(folders: Folders) -> None:
    folders.log.touch(mode=0o600)
    handlers: list[logging.Handler] = [
        logging.handlers.RotatingFileHandler(folders.log, maxBytes=1 << 20, backupCount=1, encoding="utf-8")
    ]
    if sys.stderr:
        handlers.append(logging.StreamHandler())
    logger = logging.getLogger("cudacanary")
    logger.setLevel(logging.INFO)
    for handler in handlers:
        handler.setFormatter(_OneLine("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
        logger.addHandler(handler)
