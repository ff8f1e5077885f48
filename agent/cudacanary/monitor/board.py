"""The agent's latest report, in a file that `status` can read at once."""

from dataclasses import replace

from cudacanary.codec import from_json, to_json
from cudacanary.report import AgentState, Report, Status
from cudacanary.system.folders import Folders, patiently, write_private
from cudacanary.system.instance import agent_is_running


def write_status(folders: Folders, report: Report) -> None:
    write_private(folders.status, to_json(report))


def read_status(folders: Folders) -> Report:
    running = agent_is_running(folders)
    try:
        report = from_json(Report, patiently(folders.status.read_bytes))
    except (OSError, ValueError):
        return Report(Status.CHECKING if running else Status.UNVERIFIED, agent=AgentState(running))
    return report if running else replace(report, agent=AgentState(False))
