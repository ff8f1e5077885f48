"""`cudacanary status`. It has to answer at once, so it imports as little as it can."""

from msgspec.structs import replace

from cudacanary.model.report import Report, Status
from cudacanary.model.report_json import report_to_json
from cudacanary.monitor.status_reader import read_status
from cudacanary.sentences import commands as say
from cudacanary.sentences import common
from cudacanary.system.folders import user_folders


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
    from cudacanary.presentation.labels import headline
    from cudacanary.presentation.report_text import print_report
    from cudacanary.presentation.terminal import Terminal
    from cudacanary.sentences import undo
    from cudacanary.text import megabytes

    terminal = Terminal()
    if report.agent and report.agent.running:
        terminal.line(say.RUNNING_WITH(headline=headline(report)))
        if not report.environments and report.status is not Status.CHECKING:
            terminal.line(say.IT_LOOKED_IN(places=common.WHERE_LOOKED()))
    else:
        terminal.line((say.NOT_RUNNING(), "bold yellow"), " ", say.INSTALL_STARTS_IT())
        if report.environments:
            terminal.line(say.LAST_RESULTS())
    if report.agent:
        for problem in report.agent.problems:
            terminal.line((say.PROBLEM(), "bold yellow"), " ", problem)
        for note in report.agent.notes:
            terminal.line(note)
    if report.kept_bytes is not None:
        terminal.line(undo.SPACE_HELD(size=megabytes(report.kept_bytes)))
    if report.environments:
        terminal.line()
        print_report(report)
