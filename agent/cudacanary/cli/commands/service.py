"""`cudacanary service`."""

import contextlib
import os
import shutil
import sys
import time

import click

from cudacanary.cli.commands.control import stop_agent
from cudacanary.cli.commands.environments import show_and_offer_tests
from cudacanary.cli.group import flag, negative_flag, text
from cudacanary.cli.terminal_dialog import TerminalDialog, command_context
from cudacanary.desktop.launch import (
    DETACH_FLAG,
    RESTART_FLAG,
    SUPERVISED_FLAG,
    has_desktop,
    has_own_session,
    readable_by_browser,
    runs_autostart_entries,
    start_detached,
)
from cudacanary.desktop.startup import entries
from cudacanary.desktop.startup.linux import Autostart, SystemdUnit
from cudacanary.desktop.windows.registration import forget_toasts
from cudacanary.errors import CanaryError
from cudacanary.history.kept.saver import enforce_limits
from cudacanary.history.kept.store import kept_lock
from cudacanary.inventory.nvidia.kernel import Kernel
from cudacanary.messages import Sentence, say
from cudacanary.presentation.terminal import Terminal, complain
from cudacanary.repair.trials.trial_copy import remove_leftovers
from cudacanary.system.files.disk import UNWATCHED
from cudacanary.system.files.folders import Folders, user_folders
from cudacanary.system.host import this_host
from cudacanary.system.processes.children import run_child
from cudacanary.system.processes.instance import agent_is_running, request_refresh
from cudacanary.system.processes.own_process import own_command, refuse_store_python

_START_WAIT_S = 30
_STARTS_AT_LOGIN = Sentence("cudacanary starts at login, through {kind}: {place}")


@click.group(help=text(say("Start the agent at login.")))
def service() -> None:
    pass


@service.command("install", help=text(say("Start the agent now and at each login.")))
@flag("--systemd", help=say("As a systemd user unit, which is the default without a desktop."))
@negative_flag("--no-start", "start", help=say("Do not start the agent now."))
def install_command(systemd: bool, start: bool) -> int:
    status = install(systemd=systemd, start=start)
    if start and has_desktop() and TerminalDialog().can_ask:
        start_detached(own_command("open", windowless=True))
    return status


def install(*, systemd: bool, start: bool) -> int:
    refuse_store_python()
    folders, terminal, candidates = user_folders(), Terminal(), entries()
    unit = next((entry for entry in candidates if isinstance(entry, SystemdUnit)), None)
    if systemd and not unit:
        raise CanaryError(say("--systemd is for Linux"))
    kernel = Kernel(this_host(), UNWATCHED)
    # Over SSH a desktop machine shows no session, but must keep its existing start-up entry.
    has_entry = candidates[0].command() is not None and not kernel.is_wsl
    is_desktop = runs_autostart_entries() if has_own_session(kernel) else has_entry
    chosen = unit if unit and (systemd or not is_desktop) else candidates[0]
    mode = SUPERVISED_FLAG if chosen is unit else DETACH_FLAG if sys.platform == "win32" else RESTART_FLAG
    argv = own_command("run", mode, *_home_option(folders), windowless=True)
    is_new = chosen.command() != argv
    chosen.install(argv)
    for other in candidates:
        if other is not chosen:
            other.uninstall()
    terminal.line(_STARTS_AT_LOGIN(kind=chosen.kind, place=chosen.place), whole=True)
    request_refresh(folders)
    if not start:
        return 0
    if is_new:  # the running agent may belong to another install, or not be managed by systemd
        stop_agent(folders)
    if not agent_is_running(folders):
        if not (unit and chosen is unit and unit.start()):
            start_detached(_self_restarting(folders))
            if chosen is unit:
                terminal.line(say("No systemd answers for this user, so the unit works only once one does."))
        elif not has_own_session(kernel):
            terminal.line(say("To keep it running while you are logged out: loginctl enable-linger"))
        _wait_for_agent(folders)
    terminal.line(say("The agent is running. `cudacanary status` shows what it finds."))
    try:
        show_and_offer_tests()
    except CanaryError as error:  # the agent is running anyway
        complain(error)
    return 0


@service.command("start", hidden=True)
def start_command() -> int:
    """Start the agent for now only. The page calls this."""
    start_agent()
    return 0


def start_agent() -> None:
    if not agent_is_running(folders := user_folders()):
        start_detached(_self_restarting(folders))
        _wait_for_agent(folders)


def _home_option(folders: Folders) -> list[str]:
    return ["--home", str(folders.config)] if os.environ.get("CUDACANARY_HOME") else []


def _self_restarting(folders: Folders) -> list[str]:
    return own_command("run", RESTART_FLAG, *_home_option(folders), windowless=True)


def _wait_for_agent(folders: Folders) -> None:
    deadline = time.monotonic() + _START_WAIT_S
    while not agent_is_running(folders):
        if time.monotonic() > deadline:
            raise CanaryError(say("the agent did not start; `cudacanary run` shows why"))
        time.sleep(0.1)


@service.command("uninstall", help=text(say("Stop the agent, and remove all but your settings and history.")))
@negative_flag("--no-stop", "stop", help=say("Leave the agent running until you log out."))
def uninstall_command(stop: bool) -> int:
    return uninstall(stop=stop)


def uninstall(*, stop: bool) -> int:
    folders = user_folders()
    for entry in entries():
        entry.uninstall()
    if stop:
        stop_agent(folders)
        forget_toasts()
        remove_leftovers(folders)
        with kept_lock(folders):  # without the agent, nothing would ever delete the kept files
            enforce_limits(folders, 0, say("the service is being uninstalled"))
        command_context().tell_of_housekeeping()
        for folder in (folders.requests, folders.news, folders.untold, folders.jobs):
            shutil.rmtree(folder, ignore_errors=True)
        if not (folders.history.exists() or folders.top or folders.of_other_machines()):
            folders.owner.unlink(missing_ok=True)
        state_files = (folders.status, folders.lock, folders.kept_lock, folders.pause, folders.variable_edits)
        pages = (folders.page, readable_by_browser(folders.page), *folders.state.glob("open-*.html"))
        for file in (*state_files, *pages, *folders.state.glob(f"{folders.log.name}*")):
            with contextlib.suppress(OSError):
                file.unlink()
        for folder in (folders.rehearsals, folders.kept, folders.state):
            with contextlib.suppress(OSError):
                folder.rmdir()
    request_refresh(folders)
    Terminal().line(say("cudacanary no longer starts at login. Your settings and history are kept."))
    return 0


@service.command("status", help=text(say("Show whether the agent starts at login, and whether it runs.")))
def status() -> int:
    terminal, found, stale = Terminal(), False, False
    for entry in entries():
        if (argv := entry.command()) is None:
            continue
        found = True
        if not argv or not _is_installed(argv):
            stale = True
            missing = Sentence("{place} starts {program}, where cudacanary is no longer installed.")
            terminal.line(missing(place=entry.place, program=argv[0] if argv else say("nothing")), whole=True)
            terminal.line(say("`cudacanary service install` fixes that."))
        elif isinstance(entry, Autostart) and os.environ.get("XDG_CURRENT_DESKTOP") and not runs_autostart_entries():
            ignored = say("This desktop may not start {place}.", place=entry.place)
            terminal.line(ignored, " ", say("`cudacanary service install` fixes that."), whole=True)
        elif entry.enabled:
            terminal.line(_STARTS_AT_LOGIN(kind=entry.kind, place=entry.place), whole=True)
        else:
            disabled = say("{place} is turned off; `cudacanary service install` turns it on.", place=entry.place)
            terminal.line(disabled, whole=True)
    if not found:
        terminal.line(say("cudacanary does not start at login; `cudacanary service install` makes it."))
    is_running = agent_is_running(user_folders())
    terminal.line(say("The agent is running.") if is_running else say("The agent is not running."))
    return int(stale)


def _is_installed(argv: list[str]) -> bool:
    start = argv[: argv.index("run")] if "run" in argv else argv[:1]
    return run_child([*start, "--version"], 30, variables=os.environ).status == 0
