"""The agent's scheduler in a made-up world whose clock moves only when told to."""

from dataclasses import dataclass, field
from pathlib import Path

from cudacanary.diagnosis.result import Diagnosis
from cudacanary.discovery.known import KnownEnvironment
from cudacanary.errors import CanaryError
from cudacanary.messages import verbatim
from cudacanary.model.baselines import Baselines, Proof
from cudacanary.model.finding import Kind, Trait
from cudacanary.model.report import Outcome, Source
from cudacanary.model.snapshot import Snapshot
from cudacanary.monitor.scheduler import Scheduler, World
from cudacanary.monitor.scheduling import events
from cudacanary.system.settings import Settings
from support.reports import CHECK_FAILED, report

CHECK_S, PROBE_S = 0.3, 1.5
LONG_ENOUGH_S = 200
"""For any wait but those for an installer or a busy GPU."""


@dataclass
class Truth:
    """What a perfect scan of one environment would find, and what is in the way of one."""

    name: str
    source: Source = Source.SETTINGS
    findings: list = field(default_factory=list)
    version: int = 0
    """It rises with each change to its files."""
    has_framework: bool = True
    being_installed: bool = False
    installs: int = 0
    variables: int = 0
    """These rise with an install that changes no version, and with a change to any variable."""
    fault: str | None = None
    """One of: the scan "crashes", a check "raises", the scan finds "deep writes", the GPU is "busy", a test is
    "starved" of memory."""

    def touches(self, prefix):
        return self.being_installed and prefix == Path("/", self.name)


class _Footprint:
    def __init__(self, truth):
        self._truth, self._version = truth, truth.version

    def moved(self):
        return self._truth.version != self._version


class FakeScan:
    def __init__(self, simulation, request):
        self._simulation, truth = simulation, simulation.truths[Path(request.environment).name]
        self.name, self.probes, self.started = truth.name, request.policy.no_probe_because is None, simulation.now
        self.policy, self.was_cancelled, self.was_collected = request.policy, False, False
        self._crashes = truth.fault == "crashes"
        self.diagnosis = None if truth.fault == "deep writes" and request.quiet_s else self._diagnose(truth)

    def _diagnose(self, truth):
        computes = self.probes and truth.fault not in ("busy", "starved")
        only_looks = truth.fault == "busy" and self.policy.is_retry
        findings = [each for each in truth.findings if computes or not each.kind.has(Trait.FOUND_BY_RUNNING)]
        if truth.fault == "raises":
            findings = [CHECK_FAILED]
        outcome = Outcome.PASSED if computes and not findings else Outcome.SKIPPED
        found = report(truth.name, *findings, outcome=outcome, has_framework=truth.has_framework)
        snapshot = Snapshot(wheels={"package": str(truth.version)})
        # As in the pipeline: the import tests stop at their first failure, and a scan without them is not the last.
        stops_early = computes and self.policy.in_a_hurry and any(each.kind is Kind.IMPORT_FAILED for each in findings)
        return Diagnosis(
            found,
            snapshot=snapshot,
            footprint=_Footprint(truth),
            proof=Proof(snapshot.digest) if self.probes and not only_looks else None,
            retry_later=self.probes and not computes,
            is_provisional=stops_early or (self.policy.probes_follow and truth.has_framework),
            installs_digest=str(truth.installs),
            variables_digest=str(truth.variables),
        )

    @property
    def done(self):
        return self._simulation.now >= self.started + (PROBE_S if self.probes else CHECK_S)

    def cancel(self):
        self.was_cancelled = True

    def result(self):
        if self._crashes:
            raise CanaryError(verbatim("The scan crashed"))
        self.was_collected = True
        return self.diagnosis


class HistoryInMemory:
    """It keeps only what has been told, and is a hundred times quicker than the file."""

    def __init__(self):
        self._states, self._is_first = {}, True

    def recall(self, diagnosis):
        return diagnosis

    def alert_states(self):
        return dict(self._states)

    def save_alert_states(self, states):
        self._states |= states

    def environments(self):
        return []

    def is_first(self, milestone):
        was_first, self._is_first = self._is_first, False
        return was_first

    def baselines(self, environment):
        return Baselines()

    def record(self, diagnosis, seen_by):
        pass


class Simulation:
    def __init__(self, *truths, history=None):
        self.truths = {truth.name: truth for truth in truths}
        self.history, self.settings = history or HistoryInMemory(), Settings()
        self.now, self.scans, self.notices, self.delivery_attempts = 0.0, [], [], []
        self.desktop_is_there, self.gpu_is_asleep = True, False
        self.on_notice = lambda notice: None
        self.scheduler = None
        self.restart()

    def restart(self):
        """Starts a new agent, which knows only what the history holds."""
        if self.scheduler:
            self.scheduler.close()
        world = World(
            clock=lambda: self.now,
            variables=dict,
            start_scan=self._start_scan,
            running_installers=self.truths.values,
            gpu_is_asleep=lambda: self.gpu_is_asleep,
            deliver=self._deliver,
            watch=lambda known, footprint: None,
            with_kept=lambda report: report,
        )
        self.scheduler = Scheduler(self.history, world)
        self.discover()

    def discover(self):
        known = [KnownEnvironment(f"/{name}", name, Path("/", name), each.source) for name, each in self.truths.items()]
        self.scheduler.discovered([events.Candidate(each, each.policy(self.settings)) for each in known], [])

    def change(self, name, findings=None, **fields):
        """Changes an environment's files, and with them what is true of it."""
        truth = self.truths[name]
        vars(truth).update(fields, version=truth.version + 1)
        if findings is not None:
            truth.findings = list(findings)
        self.scheduler.send(events.FilesChanged(f"/{name}"))

    def run(self, seconds=LONG_ENOUGH_S):
        """Lets time pass, waking the scheduler only when it asks to be. Returns the titles of the new notices."""
        end, already = self.now + seconds, len(self.notices)
        while self.now < end:
            if not self.scheduler.state.paused:
                self.scheduler.advance()
            due = self.scheduler.state.next_tick(self.now)
            self.now = end if due is None else min(end, max(due, self.now + 0.01))
        return [notice.title for notice in self.notices[already:]]

    def after(self, **findings):
        """The titles of the notices that follow when these environments come to have these findings."""
        for name, found in findings.items():
            self.change(name, found)
        return self.run()

    def report(self, name):
        return self.scheduler.state.environments[f"/{name}"].report

    def _start_scan(self, request):
        self.scans.append(FakeScan(self, request))
        return self.scans[-1]

    def _deliver(self, notice):
        self.delivery_attempts.append(self.now)
        if self.desktop_is_there:
            self.notices.append(notice)
            self.on_notice(notice)
        return self.desktop_is_there
