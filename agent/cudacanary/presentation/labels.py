"""How a report is put in a few words, in the tray and in the terminal alike."""

import re
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from cudacanary.model.report import EnvironmentReport, Report, Status
from cudacanary.text import listing, printable

MARKS = {
    Status.BROKEN: "✗",
    Status.WARNING: "!",
    Status.CHECKING: "…",
    Status.OK: "✓",
    Status.UNVERIFIED: "?",
}


def headline(report: Report) -> str:
    if report.agent and report.agent.stuck:
        return "Stuck, so nothing is being checked"
    if report.agent and report.agent.paused:
        return f"Paused until {local_time(report.agent.paused_until)}" if report.agent.paused_until else "Paused"
    names = [printable(e.name) for e in report.environments if e.status is report.status]
    subject, plural = listing(names, 2), len(names) > 1
    if report.status is Status.CHECKING:
        return f"Checking {subject or 'for GPU environments'}"
    if not names:
        return "No working GPU environment" if report.environments else "No GPU environment found"
    return {
        Status.BROKEN: f"{subject} {'are' if plural else 'is'} broken",
        Status.WARNING: f"{subject} {'need' if plural else 'needs'} attention",
        Status.OK: f"{subject} {'work' if plural else 'works'} on the GPU",
        Status.UNVERIFIED: f"Nothing wrong found in {subject}, but no GPU test ran",
    }[report.status]


def by_urgency(environments: Iterable[EnvironmentReport]) -> list[EnvironmentReport]:
    def place(report: EnvironmentReport) -> tuple[int, str]:
        padded = re.sub(r"\d+", lambda number: number[0].zfill(8), report.name.lower())  # py39 before py310
        return list(Status).index(report.status), padded

    return sorted(environments, key=place)


def distinct_name(environment: EnvironmentReport, among: Iterable[EnvironmentReport]) -> str:
    """With its place, where another has the same name."""
    twins = [Path(other.id).parts for other in among if other.name == environment.name and other.id != environment.id]
    place = [part for part in Path(environment.id).parts if not all(part in twin for twin in twins)]
    return f"{environment.name} ({place[-1]})" if place else environment.name


def local_time(timestamp: str) -> str:
    return datetime.fromisoformat(timestamp).astimezone().strftime("%Y-%m-%d %H:%M")
