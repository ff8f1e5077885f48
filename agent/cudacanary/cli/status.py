"""`cudacanary status`. It has to answer at once, so it imports as little as it can."""

from cudacanary.codec import to_json
from cudacanary.model.report import Report, Status
from cudacanary.monitor.status_reader import read_status
from cudacanary.system.folders import user_folders


def status(*, as_json: bool) -> int:
    report = read_status(user_folders())
    if as_json:
        print(to_json(report, indent=2))
    else:
        _print_status(report)
    return int(report.status is Status.BROKEN)


def _print_status(report: Report) -> None:
    from cudacanary.presentation.labels import headline
    from cudacanary.presentation.report_text import print_report
    from cudacanary.presentation.terminal import Terminal

    terminal = Terminal()
    if report.agent and report.agent.running:
        terminal.line(f"The agent is running. {headline(report)}.")
        if not report.environments and report.status is not Status.CHECKING:
            from cudacanary.discovery.search import WHERE_LOOKED

            terminal.line(f"It looked in {WHERE_LOOKED}. To name one: cudacanary add /path/to/environment")
    else:
        last = " These are its last results." if report.environments else ""
        terminal.line(("The agent is not running", "bold yellow"), f"; `cudacanary service install` starts it.{last}")
    for problem in report.agent.problems if report.agent else ():
        terminal.line(("problem: ", "bold yellow"), problem)
    if report.environments:
        terminal.line()
        print_report(report)
