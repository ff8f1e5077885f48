"""How a report is put in a few words, in the tray, the terminal and the page alike."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path

from cudacanary.model.finding import Finding, Severity
from cudacanary.model.report import EnvironmentReport, Kept, Report, Source, Status
from cudacanary.sentences import common, undo
from cudacanary.sentences import reports as say
from cudacanary.sentences.lists import listing
from cudacanary.sentences.message import Message
from cudacanary.text import megabytes, printable

MARKS = {
    Status.BROKEN: "✗",
    Status.WARNING: "!",
    Status.CHECKING: "…",
    Status.OK: "✓",
    Status.UNVERIFIED: "?",
}
STATUS_WORDS = {
    Status.BROKEN: say.STATUS_BROKEN(),
    Status.WARNING: say.STATUS_WARNING(),
    Status.CHECKING: say.STATUS_CHECKING(),
    Status.OK: say.STATUS_OK(),
    Status.UNVERIFIED: say.STATUS_UNVERIFIED(),
}
SEVERITY_WORDS = {Severity.ERROR: say.ERROR(), Severity.WARNING: say.WARNING(), Severity.NOTE: say.NOTE()}
SOURCE_WORDS = {
    Source.COMMAND_LINE: say.FROM_COMMAND_LINE(),
    Source.SETTINGS: say.FROM_SETTINGS(),
    Source.AGENT: say.FROM_AGENT(),
    Source.PROJECT: say.FROM_PROJECT(),
    Source.ACTIVE: say.FROM_ACTIVE(),
    Source.REGISTRY: say.FROM_REGISTRY(),
    Source.INSTALLER: say.FROM_INSTALLER(),
}
"""The other sources are the names of tools."""


def headline(report: Report) -> Message:
    agent = report.agent
    if agent and agent.stuck:
        return say.STUCK()
    if agent and agent.paused:
        return say.PAUSED_UNTIL(time=local_time(agent.paused_until)) if agent.paused_until else say.PAUSED()
    having = [printable(each.name) for each in report.environments if each.status is report.status]
    names = listing(having, 2)
    if report.status is Status.CHECKING:
        return say.CHECKING(names=names) if having else say.SEARCHING()
    if not having and report.status is Status.WARNING:
        return say.CANNOT_CHECK_ALL()
    if not having:
        return say.NONE_WORKS() if report.environments else say.NONE_FOUND()
    if report.status is Status.BROKEN:
        return say.BROKEN(len(having), names=names)
    if report.status is Status.WARNING:
        return say.AT_RISK(len(having), names=names)
    if report.status is Status.OK:
        return say.WORKS(len(having), names=names)
    return say.UNTESTED(names=names)


def with_severity(finding: Finding) -> Message:
    return common.LABELLED(label=SEVERITY_WORDS[finding.severity], text=finding.heading)


def by_urgency(environments: Iterable[EnvironmentReport]) -> list[EnvironmentReport]:
    def place(report: EnvironmentReport) -> tuple[int, str]:
        padded = re.sub(r"\d+", lambda number: number[0].zfill(8), report.name.lower())  # py39 before py310
        return list(Status).index(report.status), padded

    return sorted(environments, key=place)


def distinct_name(environment: EnvironmentReport, among: Iterable[EnvironmentReport]) -> str:
    """An environment's name, with its place where another has the same name."""
    twins = [Path(other.id).parts for other in among if other.name == environment.name and other.id != environment.id]
    place = [part for part in Path(environment.id).parts if not all(part in twin for twin in twins)]
    return f"{environment.name} ({place[-1]})" if place else environment.name


def kept_lines(kept: Kept) -> Iterator[Message]:
    if kept.states:
        yield undo.KEPT_STATES(len(kept.states), numbers=listing(reversed(kept.states), 5), size=megabytes(kept.bytes))
    if kept.problem:
        yield undo.NOT_KEEPING(reason=kept.problem)


def local_time(timestamp: str) -> str:
    return datetime.fromisoformat(timestamp).astimezone().strftime("%Y-%m-%d %H:%M")
