"""Render the page's screens from the agent's report, the history, the settings and the jobs."""

import contextlib
import functools
import hashlib
import os
import re
import threading
import time
import traceback
import urllib.parse
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar

import psutil
from msgspec.structs import replace

from cudacanary.codec import to_json
from cudacanary.desktop.startup import starts_at_login
from cudacanary.discovery.known import KnownEnvironment
from cudacanary.errors import CanaryError
from cudacanary.history.store import Entry, History
from cudacanary.inventory.environment.locate import locate
from cudacanary.inventory.project.sources import project_folder
from cudacanary.messages import Message, say, verbatim
from cudacanary.model.changes import changes_between
from cudacanary.model.report import (
    AgentStatus,
    EnvironmentReport,
    Machine,
    Report,
    Source,
    Status,
    overall_status,
    timestamp,
)
from cudacanary.presentation.labels import by_urgency
from cudacanary.presentation.language import ENGLISH, language, speaking, translated, use_setting
from cudacanary.presentation.next_steps import next_steps
from cudacanary.presentation.page import markdown_page, redactor, templates
from cudacanary.system.files.disk import UNWATCHED
from cudacanary.system.files.resources import table
from cudacanary.system.host import system_name, user_name
from cudacanary.system.processes.instance import agent_is_running
from cudacanary.system.processes.quoting import command_line
from cudacanary.system.settings import Settings, as_path
from cudacanary.text import megabytes
from cudacanary.web.jobs import StartedJob
from cudacanary.workflows.context import Context
from cudacanary.workflows.reports import described_hardware, known_reports, unchecked_report, with_stored_packages

T = TypeVar("T")
_FOLDERS_SHOWN = 300
Values = dict[str, Any]


def route_to(screen: str, **query: object) -> str:
    return f"/{screen}?{urllib.parse.urlencode(query, errors='surrogateescape')}"


def route_of(environment: str) -> str:
    return route_to("environment", id=environment)


class _Later(Generic[T]):
    """A slow answer, which a thread finds while the page is already on screen."""

    def __init__(self, find: Callable[[], T], failed: T, meanwhile: T | None = None) -> None:
        self.value, self.found_at = meanwhile, 0.0

        def run() -> None:
            try:
                self.value = find()
            except (CanaryError, OSError):
                self.value = failed
            self.found_at = time.monotonic()

        threading.Thread(target=run, daemon=True).start()


class Screens:
    def __init__(self, context: Context) -> None:
        self._context, self._templates = context, templates(Path(__file__).with_name("templates"))
        self._templates.filters |= {
            "json": to_json,
            "sentence": as_sentence,
            "megabytes": megabytes,
            "command_line": command_line,
        }
        self._templates.globals |= {"route_to": route_to, "route_of": route_of, "next_steps": next_steps}
        self._machine: _Later[Machine] | None = None
        self._search: tuple[Settings, _Later[list[EnvironmentReport]]] | None = None

    def version(self) -> str:
        """Return a value that changes whenever a screen may look different. It is cheap, as every tab keeps asking."""
        folders = self._context.folders
        facts: list[object] = [agent_is_running(folders), *(job.stamp for job in StartedJob.all(folders))]
        facts += [each and each.found_at for each in (self._machine, self._search and self._search[1])]
        for file in (folders.status, folders.history, folders.settings):
            with contextlib.suppress(OSError):
                facts.append(file.stat().st_mtime_ns)
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]

    def shell(self) -> str:
        return self._templates.get_template("shell.html").render()

    def render(self, route: str) -> str:
        address = urllib.parse.urlsplit(route)
        query = dict(urllib.parse.parse_qsl(address.query, errors="surrogateescape"))
        context, mistake = self._context.afresh(), None
        try:
            use_setting(context.settings.language)
        except CanaryError as error:
            context.settings, mistake = Settings(), error
        screen = name if (name := address.path.strip("/")) in _SCREENS else "overview"
        hardware, jobs = self._hardware(context), StartedJob.all(context.folders)
        place = route_of(query.get("id", "")) if screen == "environment" else f"/{screen}"
        job = next((each for each in jobs if each.place == place), None)
        values: Values = {"hardware": hardware, "settings": context.settings, "mistake": mistake, "jobs": jobs}
        values |= {"report": context.agents_report, "screen": screen}
        try:
            values["report"] = self._report(context, hardware or Machine())
            values |= _SCREENS[screen](context, values["report"], query)
            job = None if job and _is_outdated(job, values) else job
            return self._templates.get_template(f"{screen}.html").render(values, job=job)
        except Exception as error:  # the other screens must stay within reach
            if not isinstance(error, CanaryError | OSError):
                traceback.print_exc()
            return self._templates.get_template("error.html").render(values, job=job, error=error)

    def _report(self, context: Context, machine: Machine) -> Report:
        """Return the latest that is known. Without the agent, search for the environments."""
        report, is_searching = context.agents_report, False
        agent, environments = report.agent or AgentStatus(False), list(report.environments)
        if not agent.running:
            if not self._search or self._search[0] != context.settings:
                search = functools.partial(known_reports, context.afresh())
                self._search = context.settings, _Later(search, [], self._search[1].value if self._search else None)
            found = self._search[1].value
            environments, is_searching = environments if found is None else found, found is None
            environments = [each for each in environments if os.path.exists(each.id)]
        environments = by_urgency(_brought_up_to_date(context, each) for each in environments)
        status = overall_status(each.status for each in environments) if environments else report.status
        if not (agent.running or environments):
            status = Status.CHECKING if is_searching else Status.UNVERIFIED
        return Report(status, machine, tuple(environments), agent)

    def _hardware(self, context: Context) -> Machine | None:
        """Return the GPUs and the driver, or None until they are known. With no environment, no scan finds them."""
        if (machine := context.agents_report.machine).gpus:
            return machine
        self._machine = self._machine or _Later(lambda: described_hardware(context, None, None).machine, Machine())
        return self._machine.value


def _brought_up_to_date(context: Context, report: EnvironmentReport) -> EnvironmentReport:
    """Return the report, or a later one that a command has recorded, with the user's latest choices."""
    with contextlib.suppress(CanaryError):  # a job that needs the history says what is wrong with it
        stored = context.history.latest_report(report.id) if context.folders.history.exists() else None
        if stored and report.status is not Status.CHECKING and (stored.checked_at or "") > (report.checked_at or ""):
            stored = replace(stored, source=report.source, needs_adding=report.needs_adding)
            report = context.with_kept(_with_changes(context.history, stored))
    has_decided = _known(report).policy(context.settings).smoke is not None
    return replace(report, smoke_offer=()) if has_decided else report


def _with_changes(history: History, report: EnvironmentReport) -> EnvironmentReport:
    """Add what has changed since it last worked, which the history does not store with a report."""
    now = history.snapshot(report.id) if report.alarms else None
    if not (now and (baseline := history.baselines(report.id).for_errors(now, report.errors))):
        return report
    changes = changes_between(baseline.snapshot, now, report.findings)
    return replace(report, changes=changes, compared_with=baseline.number)


def _is_outdated(job: StartedJob, values: Values) -> bool:
    """Return whether an environment has broken since a job ended, so that "repaired" would now mislead."""
    if job.is_running or not (values.get("entries") and values["environment"].errors):
        return False
    return bool(values["entries"][-1].first_seen > timestamp(job.last_active))


def as_sentence(problem: object) -> str:
    """Translate a message that is written to follow "cudacanary: ", and give it a capital unless a name opens it."""
    text, opening = translated(problem), verbatim(problem)
    while (first := re.match(r"{(\w+)", opening.template)) and isinstance(
        inner := dict(opening.arguments)[first[1]], Message
    ):
        opening = inner
    return text if first or text.startswith(("cudacanary", "pixi")) else text[:1].upper() + text[1:]


def _known(report: EnvironmentReport) -> KnownEnvironment:
    return KnownEnvironment(report.id, report.name, Path(report.prefix), report.source or Source.COMMAND_LINE)


def _chosen(context: Context, report: Report, query: dict[str, str]) -> EnvironmentReport:
    """Return the environment that a route names, which need not be a watched one. Raises CanaryError."""
    listed = next((each for each in report.environments if each.id == query.get("id")), None)
    if listed:
        return listed
    known = context.named(query.get("id", ""))
    return _brought_up_to_date(context, replace(unchecked_report(known, context), needs_adding=True))


def _timeline(context: Context, environment: EnvironmentReport) -> list[Entry]:
    with contextlib.suppress(CanaryError):
        return context.history.timeline(environment.id) if context.folders.history.exists() else []
    return []


def _environment(context: Context, report: Report, query: dict[str, str]) -> Values:
    environment = context.with_kept(_chosen(context, report, query))
    project: object = _known(environment).policy(context.settings).project
    with contextlib.suppress(CanaryError):
        project = project or project_folder(context.resolve(environment.id), Path.home())
    return {"environment": environment, "entries": _timeline(context, environment), "project": project or ""}


def _forum(context: Context, report: Report, query: dict[str, str]) -> Values:
    environment = with_stored_packages(context, _chosen(context, report, query))
    own = Report(environment.status, replace(report.machine, system=system_name()), (environment,))
    with speaking(ENGLISH if "english" in query else language()):
        text = markdown_page(own, {}, redactor(Path.home(), user_name()))
    return {"environment": environment, "text": text, "is_english": "english" in query}


def _folders(context: Context, report: Report, query: dict[str, str]) -> Values:
    folder = Path(os.path.abspath(as_path(query.get("path", "").strip().strip('"') or "~")))
    values: Values = {"folder": folder, "found": None, "problem": None}
    values["may_be_ignored"] = not Path.home().is_relative_to(folder)  # which would hide nearly everything
    with contextlib.suppress(CanaryError):
        values["found"] = locate(folder)
    if not (values["found"] or os.path.isdir(folder)):
        values["problem"] = say("{path} is not a folder", path=folder)
    names = (name for name in UNWATCHED.names_in(folder) if not name.startswith(".") or "env" in name)
    inside = sorted((name for name in names if os.path.isdir(folder / name)), key=str.casefold)
    drives = [each.mountpoint for each in psutil.disk_partitions()] if context.host.windows else []
    return values | {"inside": inside[:_FOLDERS_SHOWN], "hidden": len(inside[_FOLDERS_SHOWN:]), "drives": drives}


def _install(context: Context, report: Report, query: dict[str, str]) -> Values:
    names = ("gpu-env", *(f"gpu-env-{number}" for number in range(2, 100)))
    folder = next((Path.home() / name for name in names if not os.path.lexists(Path.home() / name)), "")
    return {"new_folder": folder, "downloads": table("downloads.toml")["others"]}


_SCREENS: dict[str, Callable[[Context, Report, dict[str, str]], Values]] = {
    "overview": lambda *_: {},
    "environment": _environment,
    "forum": _forum,
    "folders": _folders,
    "install": _install,
    "explain": lambda *_: {},
    "settings": lambda *_: {"starts_at_login": starts_at_login()},
}
