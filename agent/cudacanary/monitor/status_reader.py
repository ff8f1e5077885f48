"""Read what the agent last published."""

import contextlib
import time

from msgspec.structs import replace

from cudacanary.model.report import AgentStatus, Report, Status
from cudacanary.model.report_json import report_from_json
from cudacanary.sentences import agent as say
from cudacanary.system.folders import Folders, retry_on_sharing_violation
from cudacanary.system.instance import agent_is_running

# The agent touches its file every minute.
_SILENCE_LIMIT_S = 300


def read_status(folders: Folders) -> Report:
    running = agent_is_running(folders)
    try:
        report = report_from_json(retry_on_sharing_violation(folders.status.read_bytes))
    except (OSError, ValueError):
        report = Report(Status.CHECKING if running else Status.UNVERIFIED, agent=AgentStatus(False))
    agent = report.agent or AgentStatus(False)
    if not running:
        if agent.running:
            return replace(_out_of_date(report), agent=AgentStatus(False, problems=(say.WAS_KILLED(),)))
        return replace(report, agent=AgentStatus(False))
    if not agent.stuck and (silence := _silence(folders)) > _SILENCE_LIMIT_S:
        problem = say.SILENT(minutes=round(silence / 60))
        report, agent = _out_of_date(report), replace(agent, problems=(problem, *agent.problems))
    return replace(report, agent=replace(agent, running=True))


def _out_of_date(report: Report) -> Report:
    """Bad news stands. Good news is no longer known to hold, and no check is under way."""

    def doubted(status: Status) -> Status:
        return Status.UNVERIFIED if status in (Status.OK, Status.CHECKING) else status

    environments = tuple(replace(each, status=doubted(each.status)) for each in report.environments)
    return replace(report, status=doubted(report.status), environments=environments)


def _silence(folders: Folders) -> float:
    times = (path.stat().st_mtime for path in (folders.status, folders.lock) if path.exists())
    with contextlib.suppress(OSError, ValueError):
        return time.time() - max(times)
    return 0
