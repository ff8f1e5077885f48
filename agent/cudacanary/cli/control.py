"""The commands that talk to the agent or the desktop: `stop`, `pause`, `resume` and `test-alert`."""

import contextlib
import math
import re
import time

from cudacanary.cli import complain
from cudacanary.errors import CanaryError
from cudacanary.monitor.status_reader import read_status
from cudacanary.presentation.terminal import Terminal
from cudacanary.sentences import commands as say
from cudacanary.system.folders import Folders, user_folders
from cudacanary.system.instance import Request, agent_is_running, nudge_agent, send_request
from cudacanary.system.pause import end_as_text, end_pause, pause_until

# The agent may be waiting for a login shell that hangs.
_STOP_WAIT_S = 20
_UNITS = {"seconds": 1, "secs": 1, "minutes": 60, "mins": 60, "hours": 3600, "hrs": 3600, "days": 86400}


def stop() -> int:
    Terminal().line(say.STOPPED() if stop_agent(user_folders()) else say.NOT_RUNNING())
    return 0


def stop_agent(folders: Folders) -> bool:
    """Stop the agent and wait for its end. Returns whether one was running."""
    deadline, was_running = time.monotonic() + _STOP_WAIT_S, False
    if (last := read_status(folders).agent) and not last.running and last.problems:
        send_request(folders, Request.STOP)  # it has died, and may be about to be started again
    while agent_is_running(folders):
        was_running = True
        if time.monotonic() > deadline:
            agent = read_status(folders).agent
            raise CanaryError(say.NO_ANSWER(pid=agent.pid if agent else "?"))
        send_request(folders, Request.STOP)  # again each time: an agent that is starting clears old requests
        time.sleep(0.1)
    return was_running


def pause(duration: str | None) -> int:
    from cudacanary.presentation.labels import local_time

    folders, end = user_folders(), time.time() + _seconds(duration) if duration else math.inf
    pause_until(folders, end)
    nudge_agent(folders)
    until = end_as_text(end)
    Terminal().line(say.PAUSED_UNTIL(time=local_time(until)) if until else say.PAUSED())
    return 0


def _seconds(duration: str) -> float:
    parts = re.findall(r"(\d{1,6}(?:\.\d+)?)\s*([a-z]*)\s*|(.)", duration.strip().lower())
    units = [next((s for name, s in _UNITS.items() if unit and name.startswith(unit)), 0) for _, unit, _ in parts]
    seconds = sum(float(number or 0) * unit for (number, _, _), unit in zip(parts, units, strict=True))
    if not all(units) or not 0 < seconds <= 366 * _UNITS["days"]:
        raise CanaryError(say.BAD_DURATION(text=repr(duration)))
    return seconds


def resume() -> int:
    folders = user_folders()
    end_pause(folders)
    nudge_agent(folders)
    Terminal().line(say.RESUMED() if agent_is_running(folders) else say.RESUMED_WITHOUT_AGENT())
    return 0


def test_alert() -> int:
    from cudacanary.desktop.notifications import NotDelivered
    from cudacanary.desktop.session import open_desktop
    from cudacanary.monitor.delivery.remote import send
    from cudacanary.presentation.notices import sample
    from cudacanary.system.host import this_host
    from cudacanary.system.settings import load_settings

    addresses, failures = load_settings(user_folders().settings).notify, 0
    with contextlib.closing(open_desktop(this_host())) as desktop:
        try:
            desktop.notify(sample())
            Terminal().line(say.SENT())
        except NotDelivered as reason:
            if not addresses:
                raise CanaryError(say.NOT_SHOWN(reason=reason)) from reason
    for number, address in enumerate(addresses, 1):
        try:
            send(sample(), address)
            Terminal().line(say.SENT_TO(number=number))
        except CanaryError as error:
            complain(error)
            failures += 1
    return 2 if failures else 0
