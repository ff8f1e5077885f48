"""The commands that ask or steer the running agent, and the shell hook that shows its news.

`status` must answer at once, so this module imports as little as it can.
"""

import contextlib
import math
import os
import re
import shlex
import sys
import time
from collections.abc import Callable
from pathlib import Path
from string import Template

import click
from msgspec.structs import replace

from cudacanary.cli.group import json_option, subcommand
from cudacanary.errors import CanaryError
from cudacanary.masking import masked
from cudacanary.messages import Sentence, say
from cudacanary.model.report import Report, Status
from cudacanary.model.report_json import report_to_json
from cudacanary.monitor.delivery import news
from cudacanary.monitor.status_file import read_status
from cudacanary.presentation.labels import SEARCHED_PLACES, headline, local_time
from cudacanary.presentation.notices import sample
from cudacanary.presentation.report_text import print_report
from cudacanary.presentation.terminal import Terminal, complain
from cudacanary.system.files.folders import PRIVATE, Folders, user_folders
from cudacanary.system.files.resources import data_file
from cudacanary.system.host import this_host
from cudacanary.system.processes.instance import (
    Request,
    agent_is_running,
    end_pause,
    pause_end_timestamp,
    pause_until,
    request_refresh,
    send_request,
)
from cudacanary.system.processes.own_process import own_command
from cudacanary.system.processes.quoting import for_fish, powershell_string
from cudacanary.system.settings import load_settings
from cudacanary.text import megabytes

# The agent may be waiting for a login shell that hangs.
_STOP_WAIT_S = 20
_UNITS = {"seconds": 1, "secs": 1, "minutes": 60, "mins": 60, "hours": 3600, "hrs": 3600, "days": 86400}
_SHELLS: dict[str, tuple[str, Callable[[str], str]]] = {
    "bash": ("hook.bash", shlex.quote),
    "zsh": ("hook.zsh", shlex.quote),
    "fish": ("hook.fish", for_fish),
    "powershell": ("hook.ps1", powershell_string),
}
# After \b, click keeps the lines of a paragraph as they are.
_EXAMPLES = """\b
~/.bashrc:      eval "$(cudacanary shell-hook bash)"
~/.zshrc:       eval "$(cudacanary shell-hook zsh)"
config.fish:    cudacanary shell-hook fish | source
$PROFILE:       cudacanary shell-hook powershell | Out-String | Invoke-Expression"""


@subcommand(say("Show the agent's latest results, and whether it runs."))
@json_option
def status(*, as_json: bool) -> int:
    folders = user_folders()
    report = read_status(folders)
    if not (report.agent and report.agent.running) and folders.kept.exists():
        from cudacanary.history.kept.index import read_indexes
        from cudacanary.history.kept.summary import total_held

        report = replace(report, kept_bytes=total_held(read_indexes(folders), measure=True))
    if as_json:
        print(report_to_json(report, indent=2))
    else:
        _print_status(report)
    return int(report.status is Status.BROKEN)


def _print_status(report: Report) -> None:
    terminal = Terminal()
    if report.agent and report.agent.running:
        terminal.line(say("The agent is running. {headline}.", headline=headline(report)))
        if not report.environments and report.status is not Status.CHECKING:
            hint = say(
                "It looked in {places}. To name one: cudacanary add /path/to/environment", places=SEARCHED_PLACES
            )
            terminal.line(hint)
    else:
        terminal.line(
            (say("The agent is not running."), "bold yellow"), " ", say("`cudacanary service install` starts it.")
        )
        if report.environments:
            terminal.line(say("These are its last results."))
    if report.agent:
        for problem in report.agent.problems:
            terminal.line((say("problem:"), "bold yellow"), " ", problem)
        for note in report.agent.notes:
            terminal.line(note)
    if report.kept_bytes is not None:
        terminal.line(say("The files kept for `undo` take {size} of extra space.", size=megabytes(report.kept_bytes)))
    if report.environments:
        terminal.line()
        print_report(report)


@subcommand(say("Stop the agent."))
def stop() -> int:
    Terminal().line(say("The agent has stopped.") if stop_agent(user_folders()) else say("The agent is not running."))
    return 0


def stop_agent(folders: Folders) -> bool:
    """Stop the agent and wait for it to exit. Return whether it was running."""
    deadline, was_running = time.monotonic() + _STOP_WAIT_S, False
    if (last := read_status(folders).agent) and not last.running and last.problems:
        send_request(folders, Request.STOP)  # it crashed, and may be about to be restarted
    while agent_is_running(folders):
        was_running = True
        if time.monotonic() > deadline:
            agent = read_status(folders).agent
            raise CanaryError(say("the agent (process {pid}) does not answer", pid=agent.pid if agent else "?"))
        send_request(folders, Request.STOP)  # repeated, because a starting agent clears old requests
        time.sleep(0.1)
    return was_running


@subcommand(say("Stop checking and alerting, until `resume` or for a DURATION such as 30m, 2h or 1d."))
@click.argument("duration", required=False)
def pause(duration: str | None) -> int:
    folders, end = user_folders(), time.time() + _parse_duration(duration) if duration else math.inf
    pause_until(folders, end)
    request_refresh(folders)
    if until := pause_end_timestamp(end):
        Terminal().line(say("Paused until {time}.", time=local_time(until)))
    else:
        Terminal().line(say("Paused until `cudacanary resume`."))
    return 0


def _parse_duration(duration: str) -> float:
    parts = re.findall(r"(\d{1,6}(?:\.\d+)?)\s*([a-z]*)\s*|(.)", duration.strip().lower())
    units = [next((s for name, s in _UNITS.items() if unit and name.startswith(unit)), 0) for _, unit, _ in parts]
    seconds = sum(float(number or 0) * unit for (number, _, _), unit in zip(parts, units, strict=True))
    if not all(units) or not 0 < seconds <= 366 * _UNITS["days"]:
        invalid = Sentence("{text} is not a duration of up to a year: give a number and a unit, as in 30m, 2h or 1d")
        raise CanaryError(invalid(text=repr(duration)))
    return seconds


@subcommand(say("End a pause."))
def resume() -> int:
    folders = user_folders()
    end_pause(folders)
    request_refresh(folders)
    Terminal().line(say("Resumed.") if agent_is_running(folders) else say("Resumed, but the agent is not running."))
    return 0


@subcommand(say("Show a sample notification."), name="test-alert")
def test_alert() -> int:
    from cudacanary.desktop.notifications import NotDelivered
    from cudacanary.desktop.session import open_desktop
    from cudacanary.monitor.delivery.remote import send

    addresses, failures = load_settings(user_folders().settings).notify, 0
    with contextlib.closing(open_desktop(this_host())) as desktop:
        try:
            desktop.notify(sample())
            Terminal().line(say("Sent a test alert."))
        except NotDelivered as reason:
            if not addresses:
                raise CanaryError(say("the alert could not be shown: {reason}", reason=reason)) from reason
    for number, address in enumerate(addresses, 1):
        try:
            send(sample(), address)
            Terminal().line(say("Sent a test alert to address {number}.", number=number))
        except CanaryError as error:
            complain(error)
            failures += 1
    return 2 if failures else 0


class _Snippet(Template):
    delimiter = "@@"  # the shells need the dollar sign


@subcommand(say("Print a snippet that shows the agent's news at the next prompt."), name="shell-hook", epilog=_EXAMPLES)
@click.argument("shell", type=click.Choice(list(_SHELLS), case_sensitive=False))
def shell_hook(shell: str) -> int:
    folders, (name, quote) = user_folders(), _SHELLS[shell]
    if not folders.news.exists():
        folders.create_state()
        folders.news.mkdir(mode=PRIVATE, exist_ok=True)
    # -E ignores the terminal's PYTHONPATH and PYTHONHOME, which are set for the user's own work.
    python, *arguments = own_command("news", "--folder", str(folders.news))
    command = " ".join(map(quote, [python, "-E", *arguments]))
    snippet = _Snippet(data_file("service", name).read_text(encoding="utf-8"))
    sys.stdout.buffer.write(os.fsencode(snippet.substitute(flag=quote(str(folders.news / news.FLAG)), show=command)))
    return 0


@click.command("news", hidden=True)
@click.option("--folder", type=Path, required=True)
def show_news(folder: Path) -> int:
    """Show the notices that wait for a prompt. The shell's hook calls this."""
    for notice in news.take(folder):
        print(masked(notice))
    return 0
