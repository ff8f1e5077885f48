"""Read what the agent last published."""

from dataclasses import replace

from cudacanary.codec import from_json
from cudacanary.report import AgentState, Report, Status
from cudacanary.system.folders import Folders, patiently
from cudacanary.system.instance import agent_is_running


def read_status(folders: Folders) -> Report:
    running = agent_is_running(folders)
    try:
        report = from_json(Report, patiently(folders.status.read_bytes))
    except (OSError, ValueError):
        return Report(Status.CHECKING if running else Status.UNVERIFIED, agent=AgentState(running))
    return report if running else replace(report, agent=AgentState(False))
