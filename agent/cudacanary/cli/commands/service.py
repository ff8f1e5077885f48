"""`cudacanary service`."""

import contextlib
import os
import shutil
import time

import click

from cudacanary.cli.commands.control import stop_agent
from cudacanary.cli.commands.environments import show_and_offer_tests
from cudacanary.cli.group import text
from cudacanary.cli.terminal_dialog import terminal_context
from cudacanary.desktop import restarting
from cudacanary.desktop.launch import has_own_session, readable_by_browser, start_detached
from cudacanary.desktop.startup import entries
from cudacanary.desktop.startup.linux import SystemdUnit
from cudacanary.desktop.windows.registration import forget_toasts
from cudacanary.errors import CanaryError
from cudacanary.history.kept.limits import enforce_limits
from cudacanary.history.kept.store import kept_lock
from cudacanary.inventory.nvidia.kernel import Kernel
from cudacanary.messages import say
from cudacanary.presentation.terminal import Terminal, complain
from cudacanary.repair.trials.scratch import remove_leftovers
from cudacanary.system.files.disk import UNWATCHED
from cudacanary.system.files.folders import Folders, user_folders
from cudacanary.system.host import this_host
from cudacanary.system.processes.children import run_child
from cudacanary.system.processes.instance import agent_is_running, nudge_agent
from cudacanary.system.processes.own_command import own_command, refuse_store_python

_START_WAIT_S = 30


@click.group(help=text(say("Start the agent at login.")))
def service() -> None:
    pass


@service.command("install", help=text(say("Start the agent now and at each login.")))
@click.option(
    "--systemd", is_flag=True, help=text(say("As a systemd user unit, which is the default without a desktop."))
)
@click.option("--no-start", "start", flag_value=False, default=True, help=text(say("Do not start the agent now.")))
def install_command(systemd: bool, start: bool) -> int:
    return install(systemd=systemd, start=start)


def install(*, systemd: bool, start: bool) -> int:
    refuse_store_python()
    folders, terminal, ways = user_folders(), Terminal(), entries()
    unit = next((way for way in ways if isinstance(way, SystemdUnit)), None)
    if systemd and not unit:
        raise CanaryError(say("--systemd is for Linux"))
    kernel = Kernel(this_host(), UNWATCHED)
    # Over SSH a desktop machine shows no session, and must keep the entry that it has.
    is_desktop = has_own_session(kernel) or (ways[0].command() is not None and not kernel.is_wsl)
    chosen = unit if unit and (systemd or not is_desktop) else ways[0]
    argv = own_command("run", *_home_option(folders)) if chosen is unit else _self_restarting(folders)
    is_new = chosen.command() != argv
    chosen.install(argv)
    for other in ways:
        if other is not chosen:
            other.uninstall()
    terminal.line(
        say("cudacanary starts at login, through {kind}: {place}", kind=chosen.kind, place=chosen.place), whole=True
    )
    nudge_agent(folders)
    if not start:
        return 0
    if is_new:  # the one that runs may be another install's, or outside systemd's care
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
    except CanaryError as error:  # the agent runs all the same
        complain(error)
    return 0


def start_agent() -> None:
    if not agent_is_running(folders := user_folders()):
        start_detached(_self_restarting(folders))
        _wait_for_agent(folders)


def _home_option(folders: Folders) -> list[str]:
    return ["--home", str(folders.config)] if os.environ.get("CUDACANARY_HOME") else []


def _self_restarting(folders: Folders) -> list[str]:
    return own_command("run", restarting.FLAG, *_home_option(folders), windowless=True)


def _wait_for_agent(folders: Folders) -> None:
    deadline = time.monotonic() + _START_WAIT_S
    while not agent_is_running(folders):
        if time.monotonic() > deadline:
            raise CanaryError(say("the agent did not start; `cudacanary run` shows why"))
        time.sleep(0.1)


@service.command("uninstall", help=text(say("Stop the agent, and remove all but your settings and history.")))
@click.option(
    "--no-stop", "stop", flag_value=False, default=True, help=text(say("Leave the agent running until you log out."))
)
def uninstall_command(stop: bool) -> int:
    return uninstall(stop=stop)


def uninstall(*, stop: bool) -> int:
    folders = user_folders()
    for way in entries():
        way.uninstall()
    if stop:
        stop_agent(folders)
        forget_toasts()
        remove_leftovers(folders)
        with kept_lock(folders):  # nothing would ever free them
            enforce_limits(folders, 0, say("the service is being uninstalled"))
        terminal_context().tell_of_housekeeping()
        for folder in (folders.requests, folders.news, folders.untold):
            shutil.rmtree(folder, ignore_errors=True)
        if not (folders.history.exists() or folders.top or folders.of_other_machines()):
            folders.owner.unlink(missing_ok=True)
        pages = (folders.page, readable_by_browser(folders.page))
        for file in (
            folders.status,
            folders.lock,
            folders.kept_lock,
            folders.pause,
            folders.variable_edits,
            *pages,
            *folders.state.glob(f"{folders.log.name}*"),
        ):
            with contextlib.suppress(OSError):
                file.unlink()
        for folder in (folders.rehearsals, folders.kept, folders.state):
            with contextlib.suppress(OSError):
                folder.rmdir()
    nudge_agent(folders)
    Terminal().line(say("cudacanary no longer starts at login. Your settings and history are kept."))
    return 0


@service.command("status", help=text(say("Show whether the agent starts at login, and whether it runs.")))
def status() -> int:
    terminal, found, stale = Terminal(), False, False
    for way in entries():
        if (argv := way.command()) is None:
            continue
        found = True
        if not argv or not _is_installed(argv):
            stale = True
            program = argv[0] if argv else say("nothing")
            terminal.line(
                say(
                    "{place} starts {program}, where cudacanary is no longer installed.",
                    place=way.place,
                    program=program,
                ),
                whole=True,
            )
            terminal.line(say("`cudacanary service install` fixes that."))
        elif way.enabled:
            terminal.line(
                say("cudacanary starts at login, through {kind}: {place}", kind=way.kind, place=way.place), whole=True
            )
        else:
            terminal.line(
                say("{place} is turned off; `cudacanary service install` turns it on.", place=way.place), whole=True
            )
    if not found:
        terminal.line(say("cudacanary does not start at login; `cudacanary service install` makes it."))
    terminal.line(
        say("The agent is running.") if agent_is_running(user_folders()) else say("The agent is not running.")
    )
    return int(stale)


def _is_installed(argv: list[str]) -> bool:
    start = argv[: argv.index("run")] if "run" in argv else argv[:1]
    return run_child([*start, "--version"], 30, variables=os.environ).status == 0
