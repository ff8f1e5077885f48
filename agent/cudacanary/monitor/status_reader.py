"""Read what the agent last published."""

import contextlib
import time
from dataclasses import replace

from cudacanary.codec import from_json
from cudacanary.model.report import AgentStatus, Report, Status
from cudacanary.system.folders import Folders, retry_on_sharing_violation
from cudacanary.system.instance import agent_is_running

# The agent touches its file every minute.
_SILENCE_LIMIT_S = 300


def read_status(folders: Folders) -> Report:
    running = agent_is_running(folders)
    try:
        report = from_json(Report, retry_on_sharing_violation(folders.status.read_bytes))
    except (OSError, ValueError):
        report = Report(Status.CHECKING if running else Status.UNVERIFIED, agent=AgentStatus(False))
    agent = report.agent or AgentStatus(False)
    if not running:
        killed = ("it was killed, or the machine went down",) if agent.running else ()
        return replace(report, agent=AgentStatus(False, problems=killed))
    if not agent.stuck and (silence := _silence(folders)) > _SILENCE_LIMIT_S:
        problem = (
            f"it has published nothing for {silence / 60:.0f} minutes: it is stuck, its disk is full, or it was asleep"
        )
        agent = replace(agent, problems=(problem, *agent.problems))
    return replace(report, agent=replace(agent, running=True))


def _silence(folders: Folders) -> float:
    times = (path.stat().st_mtime for path in (folders.status, folders.lock) if path.exists())
    with contextlib.suppress(OSError, ValueError):
        return time.time() - max(times)
    return 0
