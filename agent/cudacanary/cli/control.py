"""The commands that talk to the agent or the desktop: `status`, `stop` and `test-alert`."""

import contextlib
import time

from cudacanary.codec import to_json
from cudacanary.errors import CanaryError
from cudacanary.monitor.board import read_status
from cudacanary.report import Report, Status
from cudacanary.system.folders import user_folders
from cudacanary.system.instance import Request, agent_is_running, send_request

# The agent may be waiting for a login shell that hangs.
_STOP_WAIT_S = 20


def status(*, as_json: bool) -> int:
    report = read_status(user_folders())
    if as_json:
        print(to_json(report, indent=2))
    else:
        _print_status(report)
    return int(report.status is Status.BROKEN)


def _print_status(report: Report) -> None:
    from cudacanary.cli.render import print_report
    from cudacanary.cli.terminal import Terminal
    from cudacanary.desktop.wording import headline
    from cudacanary.inventory.known import WHERE_LOOKED

    terminal = Terminal()
    if report.agent and report.agent.running:
        terminal.line(f"The agent is running. {headline(report)}.")
        for problem in report.agent.problems:
            terminal.line(("problem: ", "bold yellow"), problem)
        if not report.environments and report.status is not Status.CHECKING:
            terminal.line(f"It looked in {WHERE_LOOKED}. To name one: cudacanary run /path/to/environment")
    else:
        last = " These are its last results." if report.environments else ""
        terminal.line(("The agent is not running", "bold yellow"), f"; `cudacanary run` starts it.{last}")
    if report.environments:
        terminal.line()
        print_report(report)


def stop() -> int:
    folders = user_folders()
    if not agent_is_running(folders):
        print("The agent is not running.")
        return 0
    deadline = time.monotonic() + _STOP_WAIT_S
    while agent_is_running(folders):
        if time.monotonic() > deadline:
            agent = read_status(folders).agent
            raise CanaryError(f"the agent (process {agent.pid if agent else 'unknown'}) does not answer")
        send_request(folders, Request.STOP)  # again each time: an agent that is starting clears old requests
        time.sleep(0.1)
    print("The agent has stopped.")
    return 0


def test_alert() -> int:
    from cudacanary.desktop.notifications import NotDelivered
    from cudacanary.desktop.session import open_desktop
    from cudacanary.monitor.notices import TEST_NOTICE
    from cudacanary.system.host import this_host

    with contextlib.closing(open_desktop(this_host())) as desktop:
        try:
            desktop.notify(TEST_NOTICE)
        except NotDelivered as reason:
            raise CanaryError(f"the alert could not be shown: {reason}") from reason
    print("Sent a test alert.")
    return 0
