"""Publish the agent's latest report: the status file that `status` reads, and the metrics for node_exporter."""

import contextlib
import logging
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec.structs import replace

from cudacanary.messages import Message, say
from cudacanary.model.report import AgentStatus, EnvironmentReport, Kept, Outcome, Report, Status
from cudacanary.model.report_json import report_from_json, status_to_json
from cudacanary.system.files.folders import Folders, retry_on_sharing_violation, write_private
from cudacanary.system.host import user_name
from cudacanary.system.processes.instance import agent_is_running
from cudacanary.system.settings import as_path
from cudacanary.text import printable

_log = logging.getLogger(__name__)
# The agent touches its file every minute.
_SILENCE_LIMIT_S = 300
# Shorter than the agent's timer, so that every timer round updates the heartbeat.
_REFRESH_S = 50


class StatusFile:
    def __init__(self, folders: Folders, show: Callable[[Report], None]) -> None:
        self._folders, self._show = folders, show
        self._report: Report | None = None
        self._is_shown = self._is_written = False

    def discard(self) -> None:
        """Delete the file, so that an earlier agent's report is not mistaken for this agent's."""
        with contextlib.suppress(OSError):
            self._folders.status.unlink()

    def show_again(self) -> None:
        """Show the next report even if it is the same."""
        self._is_shown = False

    def publish(self, report: Report) -> None:
        if report != self._report:
            _log_changes(self._report, report)
            # Showing a report rebuilds the menu and closes it, so do not show one in which only counters changed.
            self._is_shown &= _as_shown(report) == _as_shown(self._report)
            self._report, self._is_written = report, False
        if not self._is_written:
            self._write(report)
        if not self._is_shown:
            self._show(report)
            self._is_shown = True

    def mark_stuck(self, problem: Message) -> None:
        """Publish that the agent is stuck. The next report clears this."""
        report = self._report or Report(Status.CHECKING)
        self.publish(replace(report, agent=AgentStatus(True, os.getpid(), (problem,), stuck=True)))

    def beat(self) -> None:
        """Touch the file. Its modification time tells `status` that the agent is still responsive."""
        try:
            os.utime(self._folders.status)
        except OSError:
            self._is_written = False

    def mark_stopped(self) -> None:
        """Record that the agent stopped. Without this, `status` assumes that it was killed."""
        if self._report:
            self._write(replace(self._report, agent=AgentStatus(False)))

    def _write(self, report: Report) -> None:
        for _ in range(2):
            try:
                write_private(self._folders.status, status_to_json(report))
            except OSError:  # on a full disk, deleting the outdated report may free enough space
                self.discard()
            else:
                self._is_written = True
                return


def _as_shown(report: Report | None) -> Report | None:
    """Return the report without the counters that neither the icon nor the menu shows."""
    if not (report and report.agent):
        return report
    environments = (replace(each, kept=Kept(undo_to=(each.kept or Kept()).undo_to)) for each in report.environments)
    agent = replace(report.agent, scans=0, idle=False)
    return replace(report, agent=agent, environments=tuple(environments), kept_bytes=None)


def _log_changes(before: Report | None, after: Report) -> None:
    def outline(environment: EnvironmentReport) -> object:
        return environment.id, environment.status, [error.cause for error in environment.errors]

    earlier = [outline(environment) for environment in before.environments] if before else []
    for environment in after.environments:
        if outline(environment) not in earlier:
            cause = f": {environment.errors[0].title}" if environment.errors else ""
            _log.info("%s is %s%s", environment.name, environment.status, cause)


def read_status(folders: Folders) -> Report:
    running = agent_is_running(folders)
    try:
        report = report_from_json(retry_on_sharing_violation(folders.status.read_bytes))
    except (OSError, ValueError):
        report = Report(Status.CHECKING if running else Status.UNVERIFIED, agent=AgentStatus(False))
    agent = report.agent or AgentStatus(False)
    if not running:
        if agent.running:
            problem = say("it was killed, or the machine went down")
            return replace(_out_of_date(report), agent=AgentStatus(False, problems=(problem,)))
        return replace(report, agent=AgentStatus(False))
    if not agent.stuck and (silence := _seconds_since_update(folders)) > _SILENCE_LIMIT_S:
        problem = say(
            "it has published nothing for {minutes} minutes: it is stuck, its disk is full, or it was asleep",
            minutes=round(silence / 60),
        )
        report, agent = _out_of_date(report), replace(agent, problems=(problem, *agent.problems))
    return replace(report, agent=replace(agent, running=True))


def _out_of_date(report: Report) -> Report:
    """Mark good results and running checks as unverified. Errors and warnings are kept."""

    def unverified(status: Status) -> Status:
        return Status.UNVERIFIED if status in (Status.OK, Status.CHECKING) else status

    environments = tuple(replace(each, status=unverified(each.status)) for each in report.environments)
    return replace(report, status=unverified(report.status), environments=environments)


def _seconds_since_update(folders: Folders) -> float:
    times = (path.stat().st_mtime for path in (folders.status, folders.lock) if path.exists())
    with contextlib.suppress(OSError, ValueError):
        return time.time() - max(times)
    return 0


class MetricsFile:
    def __init__(self) -> None:
        self.problem: Message | None = None
        self._path: Path | None = None
        self._report: Report | None = None
        self._written_at = 0.0

    def write(self, report: Report, setting: str) -> bool:
        """Write the file if the report changed or the heartbeat is due. Return whether `problem` changed."""
        path, before = as_path(setting) if setting else None, self.problem
        if path != self._path:
            self.remove()
            self._path, self._report, self.problem = path, None, None
        if path and (report != self._report or time.monotonic() - self._written_at > _REFRESH_S):
            self._report, self._written_at, self.problem = report, time.monotonic(), None
            try:
                _write(report, path)
            except ImportError:
                self.problem = say("metrics_file needs prometheus-client: install cudacanary[metrics]")
            except OSError as error:
                self.problem = say("cannot write the metrics to {path}: {reason}", path=path, reason=error.strerror)
        return self.problem != before

    def remove(self) -> None:
        """Delete the file on a clean stop. An agent that crashes leaves it behind, with an ageing heartbeat."""
        if self._path and not self.problem:
            with contextlib.suppress(OSError):
                self._path.unlink()


def _write(report: Report, path: Path) -> None:
    from prometheus_client import CollectorRegistry, Gauge, write_to_textfile

    registry, user = CollectorRegistry(), user_name() or "unknown"

    def gauge(name: str, meaning: str, labels: str, rows: Iterable[tuple[object, ...]]) -> None:
        """Add a gauge. Each row holds the label values, then the number. The `user` label tells agents apart."""
        metric = Gauge(f"cudacanary_{name}", meaning, ["user", *labels.split()], registry=registry)
        for *values, number in rows:
            metric.labels(user, *(printable(str(value)) for value in values)).set(number)  # type: ignore[arg-type]

    agent, environments = report.agent, report.environments
    gauge("heartbeat_timestamp_seconds", "When the agent last wrote this file", "", [(time.time(),)])
    problems = agent.problems if agent else ()
    gauge("agent_problems", "How many things keep the agent from its whole job", "", [(len(problems),)])
    gauge("agent_paused", "1 while the agent is paused", "", [(bool(agent and agent.paused),)])
    statuses = [(e.name, e.id, s, e.status is s) for e in environments for s in Status]
    gauge("environment_status", "1 for the status that an environment has", "environment path status", statuses)
    meaning = "1 if the framework computed the right answer on the GPU"
    frameworks = ((e, f) for e in environments for f in e.frameworks)
    tests = [(e.name, e.id, f.name, f.version, f.probe.outcome is Outcome.PASSED) for e, f in frameworks]
    gauge("gpu_test_passed", meaning, "environment path framework version", tests)
    findings = [(e.name, e.id, f.kind, f.severity, f.title, 1) for e in environments for f in e.alarms]
    gauge("finding", "1 for each error and warning", "environment path finding level title", findings)
    write_to_textfile(str(path), registry)
