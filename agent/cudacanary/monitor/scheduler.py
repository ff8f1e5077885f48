"""Send events to the state machine and carry out its effects. All decisions are made in the state machine."""

import contextlib
import logging
import os
from collections.abc import Callable, Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.codec import to_json
from cudacanary.diagnosis.result import Diagnosis
from cudacanary.discovery.known import KnownEnvironment
from cudacanary.errors import CanaryError
from cudacanary.history.store import History
from cudacanary.installers.activity import Activity
from cudacanary.inventory.environment.locate import is_on_missing_drive
from cudacanary.messages import Message, say
from cudacanary.model.baselines import Baselines
from cudacanary.model.report import EnvironmentReport, timestamp
from cudacanary.monitor.scan import Scan, ScanRequest
from cudacanary.monitor.scheduling import events
from cudacanary.monitor.scheduling.events import Candidate, Effect, Event
from cudacanary.monitor.scheduling.step import POLL_S, State, step
from cudacanary.presentation import notices
from cudacanary.presentation.notices import Notice
from cudacanary.system.files.disk import Footprint

_log = logging.getLogger(__name__)


class World(Struct, frozen=True, kw_only=True):
    """The scheduler's interface to everything outside it, except the history."""

    clock: Callable[[], float]
    variables: Callable[[], dict[str, str]]
    start_scan: Callable[[ScanRequest], Scan]
    running_installers: Callable[[], Sequence[Activity]]
    gpu_is_asleep: Callable[[], bool]
    deliver: Callable[[Notice], bool]
    watch: Callable[[KnownEnvironment, Footprint], None]
    """Called with each scan's footprint, before that is compared with the disk."""
    with_kept: Callable[[EnvironmentReport], EnvironmentReport]
    """Adds the summary of kept files to a report, so that an alert can offer to undo the upgrade."""


class Scheduler:
    def __init__(self, history: History, world: World) -> None:
        self._history, self._world = history, world
        self._scans: dict[str, Scan] = {}
        self._alerts_are_saved = True
        self.problem: Message | None = None
        """Why the history cannot be used."""
        self.state, self._is_first_discovery = State(), False
        self._remembered: Collection[str] = ()
        for _ in range(2):  # the first attempt may find the database corrupt and move it aside
            with contextlib.suppress(CanaryError):
                alerts, is_first = history.alert_states(), history.is_first("discovery")
                self.state, self._is_first_discovery = State(alerts=alerts), is_first
                self._remembered = history.environments()
                break

    def send(self, event: Event) -> None:
        """Run the state machine on an event, and then on every event that the resulting effects produce."""
        pending = [event]
        while pending:
            self.state, effects = step(self.state, pending.pop(0), self._world.clock())
            pending += [answer for answer in map(self._carry_out, effects) if answer]

    def discovered(self, wanted: Sequence[Candidate], without_framework: Sequence[Candidate]) -> None:
        deleted = [id for id in self.state.environments if not os.path.exists(id) and not is_on_missing_drive(id)]
        is_first, self._is_first_discovery = self._is_first_discovery, False
        self.send(events.Discovered(wanted, without_framework, deleted, is_first, self._remembered))

    def advance(self) -> None:
        """Collect the scans that have ended, and start those that are due."""
        self._tick()  # first, so that a result is dropped if an installer has started meanwhile
        if ended := [id for id, scan in self._scans.items() if scan.done]:
            for id in ended:
                self._collect(id, self._scans.pop(id))
            self._tick()

    def offer_once(self, milestone: str, notice: Notice) -> None:
        """Deliver a notice, unless `milestone` in the history shows that it was delivered before."""
        with contextlib.suppress(CanaryError):
            if milestone not in self._history.milestones() and self._world.deliver(notice):
                self._history.is_first(milestone)

    def save_alerts_if_unsaved(self) -> None:
        if not self._alerts_are_saved:
            self._save_alerts()

    def close(self) -> None:
        while self._scans:
            self._scans.popitem()[1].cancel()

    def _tick(self) -> None:
        # Look slightly ahead, because the state machine reads the clock after the installers have been listed.
        if not self.state.active(self._world.clock() + POLL_S):
            self.send(events.Tick())
            return
        installers, environments = self._world.running_installers(), self.state.environments.items()
        touched = {id for id, each in environments if any(one.touches(each.known.prefix) for one in installers)}
        self.send(events.Tick(touched, self._world.gpu_is_asleep()))

    def _collect(self, id: str, scan: Scan) -> None:
        try:
            diagnosis = scan.result()
        except CanaryError as error:
            _log.warning("%s: %s", id, error)
            self.send(events.ScanFailed(id, error.message, timestamp()))
            return
        if diagnosis is None:
            self.send(events.ScanPostponed(id))
            return
        # Watch first, then compare, so that no change can fall between the two.
        self._world.watch(self.state.environments[id].known, diagnosis.footprint)
        is_unchanged = not diagnosis.footprint.moved()
        self.send(events.ScanEnded(id, diagnosis, is_unchanged))
        if not is_unchanged:
            self.send(events.FilesChanged(id))

    def _carry_out(self, effect: Effect) -> Event | None:
        match effect:
            case events.StartScan(id, policy, quiet_s):
                try:
                    request = ScanRequest(id, self._world.variables(), self._baselines(id), policy, quiet_s)
                    self._scans[id] = self._world.start_scan(request)
                except OSError as error:
                    return events.ScanFailed(id, say("the scan cannot start: {error}", error=error), timestamp())
            case events.CancelScan(id):
                if scan := self._scans.pop(id, None):
                    scan.cancel()
            case events.Record(id, diagnosis):
                return events.Recorded(id, self._recorded(diagnosis))
            case events.Announce(notice):
                return events.Announced(effect, self._world.deliver(notice))
            case events.TellOnce(None, notice):
                self._world.deliver(notice)
            case events.TellOnce(str(milestone), notice):
                self.offer_once(milestone, notice)
            case events.ReportUnusedGpu(reports):
                self._report_unused_gpu(reports)
            case events.SaveAlerts():
                self._save_alerts()
        return None

    def _report_unused_gpu(self, reports: Sequence[EnvironmentReport]) -> None:
        with contextlib.suppress(CanaryError):
            told = self._history.milestones()
            by_milestone = {f"no CUDA in {to_json(each.id)}": each for each in reports}
            news = {milestone: report for milestone, report in by_milestone.items() if milestone not in told}
            if news and self._world.deliver(notices.unused_gpu(list(news.values()))):
                for milestone in news:
                    self._history.is_first(milestone)

    def _baselines(self, id: str) -> Baselines:
        try:
            return self._history.baselines(id)
        except CanaryError as error:
            self._history_failed(error)
            return Baselines()

    def _recorded(self, diagnosis: Diagnosis) -> Diagnosis:
        try:
            self._history.record(diagnosis, "agent")
            diagnosis = self._history.recall(diagnosis)
            report = self._world.with_kept(diagnosis.report)
            diagnosis, self.problem = replace(diagnosis, report=report), None
        except CanaryError as error:
            self._history_failed(error)
        return diagnosis

    def _history_failed(self, error: CanaryError) -> None:
        _log.warning("%s", error)
        self.problem = error.message
        self._save_alerts()  # the database may have been moved aside, with the alert states in it

    def _save_alerts(self) -> None:
        """Store the alert states. They also stay in memory, so a full disk does not cause repeated alerts."""
        self._alerts_are_saved = False
        with contextlib.suppress(CanaryError):
            self._history.save_alert_states(self.state.alerts)
            self._alerts_are_saved = True
