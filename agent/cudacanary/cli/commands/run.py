"""`cudacanary run`: connect the monitor to the desktop and run it."""

import contextlib
import functools
import io
import logging
import logging.handlers
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from cudacanary.cli.group import flag, negative_flag, option, subcommand
from cudacanary.cli.terminal_dialog import command_context
from cudacanary.desktop import launch
from cudacanary.desktop.notifications import NotDelivered
from cudacanary.desktop.session import Desktop, open_desktop
from cudacanary.desktop.startup import starts_at_login
from cudacanary.discovery.known import KnownEnvironment
from cudacanary.errors import CanaryError
from cudacanary.masking import masked
from cudacanary.messages import say
from cudacanary.model.report import Report, Status
from cudacanary.monitor.agent import Agent
from cudacanary.presentation.labels import SEARCHED_PLACES
from cudacanary.presentation.notices import Notice, command_failed
from cudacanary.presentation.terminal import complain
from cudacanary.system.files.folders import Folders, leave_working_folder
from cudacanary.system.processes.instance import AlreadyRunning, Request, only_instance
from cudacanary.system.processes.own_process import agent_command
from cudacanary.text import printable
from cudacanary.workflows.context import Context

_log = logging.getLogger(__name__)


@subcommand(say("Run the agent in the foreground (default: for every known environment)."))
@click.argument("envs", metavar="[ENV]...", nargs=-1)
@negative_flag("--no-tray", "tray", help=say("Show no icon. Alerts still appear."))
@option("--home", metavar="FOLDER", help=say("The same as CUDACANARY_HOME, which a start-up entry cannot always set."))
@flag("--restart", help=say("Start it again if it crashes or is killed."))
@click.option(launch.SUPERVISED_FLAG, is_flag=True, hidden=True)
@click.option(launch.DETACH_FLAG, is_flag=True, hidden=True)
def run(envs: Sequence[str], tray: bool, home: str | None, restart: bool, supervised: bool, detach: bool) -> int:
    if home:
        os.environ["CUDACANARY_HOME"] = home
    if detach:
        launch.start_detached(agent_command(envs, launch.RESTART_FLAG, tray=tray))
        return 0
    if restart:
        return launch.keep_running(agent_command(envs, launch.SUPERVISED_FLAG, tray=tray))
    try:
        return _run(envs, tray=tray, supervised=supervised)
    except AlreadyRunning as error:
        complain(error)
        return launch.ALREADY_RUNNING if supervised else 2


def _run(envs: Sequence[str], *, tray: bool, supervised: bool) -> int:
    context = command_context()
    only = []
    for env in envs:
        try:
            only.append(context.named(env))
        except CanaryError as error:
            complain(error)
    if envs and not only:
        return 2
    with only_instance(context.folders), contextlib.closing(open_desktop(context.host)) as desktop:
        leave_working_folder(context.folders)
        _start_log(context.folders)
        agent = _Wiring(context, only, desktop, tray=tray).agent
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: agent.request(Request.STOP))
        _log.info("started; `cudacanary status` shows its results and `cudacanary stop` ends it")
        agent.run()
        _log.info("stopped")
    if agent.wants_restart:
        flags = [launch.SUPERVISED_FLAG] if supervised else []
        _restart_as(agent_command([known.id for known in only], *flags, tray=tray))
    return 0


def _restart_as(argv: list[str]) -> None:
    if sys.platform != "win32":
        os.execv(argv[0], argv)
    # Windows has no exec, and the supervisor treats this process's exit as a stop, so start a new supervisor.
    argv.insert(argv.index("run") + 1, launch.RESTART_FLAG)
    launch.start_detached(argv)


class _Wiring:
    """Creates the agent, and connects it to the desktop's notifications and tray icon."""

    def __init__(self, context: Context, only: Sequence[KnownEnvironment], desktop: Desktop, *, tray: bool) -> None:
        self.agent = agent = Agent(context.host, context.folders, only, self._deliver, self._show)
        self._desktop, self._tray, self._said_nothing_found = desktop, None, False
        if tray:
            from cudacanary.desktop.tray import Actions, Tray

            check, stop = (functools.partial(agent.request, request) for request in (Request.CHECK, Request.STOP))
            self._tray = Tray(desktop, Actions(check, stop, self._command, starts_at_login))

    def _command(self, *words: str) -> None:
        launch.run_in_background(words, lambda reason: self.agent.announce(command_failed(words[0], reason)))

    def _deliver(self, notice: Notice) -> bool:
        on_click = functools.partial(self._command, *launch.page_arguments(notice.environment))
        on_button = functools.partial(self._command, *notice.consent) if notice.consent else None
        if notice.undo and (id := notice.environment):
            on_button = functools.partial(self._command, *launch.page_arguments(id, ("undo", id, *notice.undo)))
        try:
            self._desktop.notify(notice, on_click, on_button)
        except NotDelivered as reason:
            _log.warning("could not show %r: %s", str(notice.heading), reason)
            return False
        _log.info("alert: %s", notice.in_english)
        return True

    def _show(self, report: Report) -> None:
        if self._tray:
            self._tray.show(report)
        if not report.environments and report.status is not Status.CHECKING and not self._said_nothing_found:
            self._said_nothing_found = True
            _log.info("no GPU framework in %s; to name one: cudacanary add /path/to/environment", SEARCHED_PLACES)


class _OneLineFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))

    def format(self, record: logging.LogRecord) -> str:
        return masked(super().format(record))


class _PrivateLog(logging.handlers.RotatingFileHandler):
    def _open(self) -> io.TextIOWrapper:
        Path(self.baseFilename).touch(mode=0o600)
        return super()._open()

    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(OSError):
            super().emit(record)


def _start_log(folders: Folders) -> None:
    logging.raiseExceptions = False  # the disk may be full
    handlers: list[logging.Handler] = [
        _PrivateLog(folders.log, maxBytes=1 << 20, backupCount=1, encoding="utf-8", delay=True)
    ]
    if sys.stderr:
        handlers.append(logging.StreamHandler())
    logger = logging.getLogger("cudacanary")
    logger.setLevel(logging.INFO)
    for handler in handlers:
        handler.setFormatter(_OneLineFormatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
        logger.addHandler(handler)
