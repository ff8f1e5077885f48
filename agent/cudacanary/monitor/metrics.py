"""Write the agent's report as a file for node_exporter's textfile collector."""

import contextlib
import time
from collections.abc import Iterable
from pathlib import Path

from cudacanary.messages import Message, say
from cudacanary.model.report import Outcome, Report, Status
from cudacanary.system.host import user_name
from cudacanary.system.settings import as_path
from cudacanary.text import printable

# Shorter than the agent's timer, so that every timer round updates the heartbeat.
_REFRESH_S = 50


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
