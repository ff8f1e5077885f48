"""`cudacanary run`: wires the monitor to the desktop."""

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

from cudacanary.cli.group import text
from cudacanary.cli.terminal_dialog import terminal_context
from cudacanary.desktop import restarting
from cudacanary.desktop.launch import open_in_terminal, run_in_background, start_detached, terminal_program
from cudacanary.desktop.notifications import NotDelivered
from cudacanary.desktop.session import Desktop, open_desktop
from cudacanary.desktop.startup import starts_at_login
from cudacanary.discovery.known import KnownEnvironment
from cudacanary.errors import CanaryError
from cudacanary.masking import masked
from cudacanary.messages import say
from cudacanary.model.report import Report, Status
from cudacanary.monitor.agent import Agent
from cudacanary.presentation.notices import Notice, command_failed
from cudacanary.presentation.terminal import complain
from cudacanary.system.files.folders import Folders
from cudacanary.system.processes.instance import Request, only_instance
from cudacanary.system.processes.own_command import run_command
from cudacanary.text import printable
from cudacanary.workflows.context import Context

_log = logging.getLogger(__name__)


@click.command(help=text(say("Run the agent in the foreground (default: for every known environment).")))
@click.argument("words", metavar="[ENV]...", nargs=-1)
@click.option("--no-tray", "tray", flag_value=False, default=True, help=text(say("Show no icon. Alerts still appear.")))
@click.option(
    "--home",
    metavar="FOLDER",
    help=text(say("The same as CUDACANARY_HOME, which a start-up entry cannot always set.")),
)
@click.option("--restart", is_flag=True, help=text(say("Start it again if it crashes or is killed.")))
def run(words: Sequence[str], tray: bool, home: str | None, restart: bool) -> int:
    if home:
        os.environ["CUDACANARY_HOME"] = home
    if restart:
        return restarting.keep_running(run_command(words, tray=tray))
    context = terminal_context()
    only = []
    for word in words:
        try:
            only.append(context.named(word))
        except CanaryError as error:
            complain(error)
    if words and not only:
        return 2
    with only_instance(context.folders), contextlib.closing(open_desktop(context.host)) as desktop:
        if os.environ.get("CUDACANARY_HOME"):  # it may be relative
            os.environ["CUDACANARY_HOME"] = str(context.folders.config)
        os.chdir(context.folders.state.anchor)  # on Windows the working folder cannot be deleted
        _start_log(context.folders)
        agent = _Wiring(context, only, desktop, tray=tray).agent
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: agent.request(Request.STOP))
        _log.info("started; `cudacanary status` shows its results and `cudacanary stop` ends it")
        agent.run()
        _log.info("stopped")
    if agent.wants_restart:
        _become(run_command([known.id for known in only], tray=tray))
    return 0


def _become(argv: list[str]) -> None:
    if sys.platform != "win32":
        os.execv(argv[0], argv)
    # Windows cannot replace a process, and whatever would restart this one takes its end for a stop.
    argv.insert(argv.index("run") + 1, restarting.FLAG)
    start_detached(argv)


class _Wiring:
    def __init__(self, context: Context, only: Sequence[KnownEnvironment], desktop: Desktop, *, tray: bool) -> None:
        self.agent = agent = Agent(context.host, context.folders, only, self._deliver, self._show)
        self._desktop, self._tray, self._said_nothing_found = desktop, None, False
        if tray:
            from cudacanary.desktop.menu import Actions
            from cudacanary.desktop.tray import Tray

            check, stop = (functools.partial(agent.request, request) for request in (Request.CHECK, Request.STOP))
            in_terminal = None if terminal_program() is None else open_in_terminal
            self._tray = Tray(
                desktop, Actions(check, stop, self._open_report, self._command, starts_at_login, in_terminal)
            )

    def _command(self, *words: str) -> None:
        run_in_background(words, lambda reason: self.agent.announce(command_failed(words[0], reason)))

    def _open_report(self, environment: str | None = None) -> None:
        self._command("report", "--from-agent", *([environment] if environment else []))

    def _deliver(self, notice: Notice) -> bool:
        on_click = functools.partial(self._open_report, notice.environment)
        on_undo = None
        if notice.undo and notice.environment and terminal_program() is not None:
            on_undo = functools.partial(open_in_terminal, "undo", "--window", *notice.undo, notice.environment)
        try:
            self._desktop.notify(notice, on_click if notice.command or notice.environment else None, on_undo)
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
            _log.info(
                "no GPU framework in %s; to name one: cudacanary add /path/to/environment",
                say(
                    "the settings, PATH, the folders of conda, pyenv, uv, Poetry and their like, and your project "
                    "folders"
                ),
            )


class _OneLine(logging.Formatter):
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
    logging.raiseExceptions = False  # a full disk
    handlers: list[logging.Handler] = [
        _PrivateLog(folders.log, maxBytes=1 << 20, backupCount=1, encoding="utf-8", delay=True)
    ]
    if sys.stderr:
        handlers.append(logging.StreamHandler())
    logger = logging.getLogger("cudacanary")
    logger.setLevel(logging.INFO)
    for handler in handlers:
        handler.setFormatter(_OneLine("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
        logger.addHandler(handler)
