"""Short labels and summaries of a report, shared by the tray, the terminal and the page."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path

from cudacanary.messages import Message, Sentence, listing, say, say_plural
from cudacanary.model.finding import Finding, Severity
from cudacanary.model.imports import OWN_TEST
from cudacanary.model.report import EnvironmentReport, Kept, Report, Source, Status
from cudacanary.system.processes.quoting import words_of
from cudacanary.text import megabytes, printable

MARKS = {Status.BROKEN: "✗", Status.WARNING: "!", Status.CHECKING: "…", Status.OK: "✓", Status.UNVERIFIED: "?"}
STATUS_WORDS = {
    Status.BROKEN: say("broken"),
    Status.WARNING: say("warning"),
    Status.CHECKING: say("checking"),
    Status.OK: say("ok"),
    Status.UNVERIFIED: say("unverified"),
}
VERDICTS = {
    Status.BROKEN: Sentence("{name} is broken"),
    Status.WARNING: Sentence("{name} needs attention"),
    Status.CHECKING: Sentence("{name} is being checked"),
    Status.OK: Sentence("{name} works on the GPU"),
    Status.UNVERIFIED: Sentence("{name} shows no fault, but no GPU test ran"),
}
SEVERITY_WORDS = {Severity.ERROR: say("error"), Severity.WARNING: say("warning"), Severity.NOTE: say("note")}
_TESTED_WORDS = {"imports": say("imports"), "uses": say("uses"), "test": OWN_TEST}
SOURCE_WORDS = {
    Source.COMMAND_LINE: say("command line"),
    Source.SETTINGS: say("settings"),
    Source.AGENT: say("the agent"),
    Source.PROJECT: say("project folder"),
    Source.ACTIVE: say("active"),
    Source.REGISTRY: say("registry"),
    Source.INSTALLER: say("your installer"),
}
"""The sources that are translated. The others are the names of tools."""
SEARCHED_PLACES = say(
    "the settings, PATH, the folders of conda, pyenv, uv, Poetry and their like, and your project folders"
)


def headline(report: Report) -> Message:
    agent = report.agent
    if agent and agent.stuck:
        return say("Stuck, so nothing is being checked")
    if agent and agent.paused:
        return say("Paused until {time}", time=local_time(agent.paused_until)) if agent.paused_until else say("Paused")
    matching = [printable(each.name) for each in report.environments if each.status is report.status]
    names = listing(matching, 2)
    if report.status is Status.CHECKING:
        return say("Checking {names}", names=names) if matching else say("Checking for GPU environments")
    if not matching and report.status is Status.WARNING:
        return say("Not everything can be checked")
    if not matching:
        return say("No working GPU environment") if report.environments else say("No GPU environment found")
    if report.status is Status.BROKEN:
        return say_plural("{names} is broken", "{names} are broken", len(matching), names=names)
    if report.status is Status.WARNING:
        return say_plural("{names} needs attention", "{names} need attention", len(matching), names=names)
    if report.status is Status.OK:
        return say_plural("{names} works on the GPU", "{names} work on the GPU", len(matching), names=names)
    return say("Nothing wrong found in {names}, but no GPU test ran", names=names)


def project_results(report: EnvironmentReport) -> list[Message]:
    """Return a line for the import tests and one for the smoke runs, which say what the verdict rests on."""
    imports = [say("Imports: {detail}", detail=report.imports.detail)] if report.imports else []
    return imports + ([say("Smoke runs: {detail}", detail=report.smoke.detail)] if report.smoke else [])


def hold_lines(report: EnvironmentReport) -> list[Message]:
    held = Sentence("Held at {name} {version}: {reason}")
    return [held(name=hold.name, version=hold.version, reason=hold.reason) for hold in report.holds]


def tested_in(report: EnvironmentReport) -> Message:
    """Say in a few words which tests of the project have passed."""
    tested = listing((_TESTED_WORDS.get(each, each) for each in report.tested), 4)
    if report.smoke_offer:
        return say("Tested: {tested}, but no program has run", tested=tested)
    return say("Tested: {tested}", tested=tested)


def offered_programs(report: EnvironmentReport) -> Message:
    return listing((words_of(command)[-1] for command in report.smoke_offer), len(report.smoke_offer))


def with_severity(finding: Finding) -> Message:
    return say("{label}: {text}", label=SEVERITY_WORDS[finding.severity], text=finding.heading)


def by_urgency(environments: Iterable[EnvironmentReport]) -> list[EnvironmentReport]:
    def place(report: EnvironmentReport) -> tuple[int, str]:
        padded = re.sub(r"\d+", lambda number: number[0].zfill(8), report.name.lower())  # py39 before py310
        return list(Status).index(report.status), padded

    return sorted(environments, key=place)


def distinct_name(environment: EnvironmentReport, among: Iterable[EnvironmentReport]) -> str:
    """Return an environment's name, with a distinguishing part of its path if another has the same name."""
    twins = [Path(other.id).parts for other in among if other.name == environment.name and other.id != environment.id]
    place = [part for part in Path(environment.id).parts if not all(part in twin for twin in twins)]
    return f"{environment.name} ({place[-1]})" if place else environment.name


def kept_lines(kept: Kept) -> Iterator[Message]:
    if kept.states:
        yield say_plural(
            "You can undo to state {numbers}. Its files take {size} of extra space.",
            "You can undo to states {numbers}. Their files take {size} of extra space.",
            len(kept.states),
            numbers=listing(reversed(kept.states), 5),
            size=megabytes(kept.bytes),
        )
    if kept.problem:
        yield say("No files are kept for an undo: {reason}", reason=kept.problem)


def local_time(timestamp: str) -> str:
    return datetime.fromisoformat(timestamp).astimezone().strftime("%Y-%m-%d %H:%M")
