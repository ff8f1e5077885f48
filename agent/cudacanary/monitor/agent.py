"""The agent's loop. Everything happens on its one thread; other threads only post to it."""

import contextlib
import functools
import logging
import os
import queue
import time
from collections.abc import Callable, Iterator, Sequence

from cudacanary.discovery.known import KnownEnvironment
from cudacanary.history.store import History
from cudacanary.model.report import AgentStatus, Report, overall_status
from cudacanary.monitor.alerts import Alerter
from cudacanary.monitor.delivery.channels import Channels
from cudacanary.monitor.inputs import ScanInputs
from cudacanary.monitor.metrics import MetricsFile
from cudacanary.monitor.roster import Roster
from cudacanary.monitor.scanner import Scanner
from cudacanary.monitor.schedule import Backoff, Settling
from cudacanary.monitor.stall import StallGuard
from cudacanary.monitor.status_file import StatusFile
from cudacanary.monitor.watching.targets import WatchTarget, interests, within_limit
from cudacanary.monitor.watching.watcher import Watcher
from cudacanary.presentation import notices
from cudacanary.presentation.notices import Notice
from cudacanary.system.folders import Folders
from cudacanary.system.host import Host
from cudacanary.system.instance import Request, take_requests
from cudacanary.system.pause import end_as_text, paused_until

_log = logging.getLogger(__name__)
_TIMER_S, _POLLING_TIMER_S = 60.0, 2.0
# A wait that overran by this much means that the machine was asleep.
_SLEEP_GAP_S = 30.0
_AFTER_RESUME_S = 10.0
_DISCOVERY_WATCHES = 32
_REQUESTS, _SURROUNDINGS, _DISCOVERY = "<requests>", "<surroundings>", "<discovery>"


class Agent:
    def __init__(
        self,
        host: Host,
        folders: Folders,
        only: Sequence[KnownEnvironment],
        deliver: Callable[[Notice], bool],
        show: Callable[[Report], None],
    ) -> None:
        self._folders, self._deliver = folders, deliver
        self._inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        # On Windows a watch holds its folder open, and nobody could delete or rename the folders above it.
        self._polls = host.windows
        history = History(folders)
        self._surroundings = ScanInputs(host, folders, only)
        self._refreshing, self._discovering = Settling(due=0.0), Settling()
        self._watcher = Watcher(lambda owners: self._inbox.put(functools.partial(self._disturb, owners)))
        self._outlets = Channels(deliver, lambda: self._surroundings.settings)
        self._alerter = Alerter(history, self._outlets.deliver)
        resave = functools.partial(self._alerter.save, even_if_saved=True)
        self._scanner = Scanner(self._surroundings, history, self._rewatch, resave)
        self._metrics = MetricsFile()
        self._roster = Roster(self._surroundings, self._alerter)
        self._discovery_interests: list[WatchTarget] = []
        self._board = StatusFile(folders, show)
        self._timer_due = self._wide_due = 0.0
        self._undelivered, self._failed = Backoff(), Backoff()
        self._failure: str | None = None
        self._paused_until = paused_until(folders)
        self._paused = self._stopping = False
        self._guard = StallGuard(self._say_stuck)

    def request(self, request: Request) -> None:
        """Safe from any thread and from a signal handler."""
        self._inbox.put(functools.partial(self._obey, request))

    def announce(self, notice: Notice) -> None:
        """Safe from any thread. It is shown once, or not at all."""
        self._inbox.put(functools.partial(self._show_once, notice))

    def run(self) -> None:
        with contextlib.closing(self._watcher), contextlib.closing(self._scanner):
            while not self._stopping:
                try:
                    if self._failed.is_over(time.monotonic()):
                        self._advance(time.monotonic())
                    for message in self._wait():
                        message()
                except Exception as error:  # a canary that dies quietly is worse than none
                    self._start_over(error)
        self._board.sign_off()
        self._metrics.remove()

    def _start_over(self, error: Exception) -> None:
        _log.exception("a part of the agent failed, and starts again")
        self._failure = f"a part of the agent failed and was restarted: {error!r}"
        self._failed.fail(time.monotonic())
        self._refreshing.at(time.monotonic())
        self._roster.demand_all(time.monotonic(), reprobe=False)
        with contextlib.suppress(Exception):
            self._scanner.close()
            self._publish()

    def _say_stuck(self) -> None:
        """On the guard's thread, while this one cannot run."""
        self._board.mark_stuck(notices.STUCK_NOTICE.lines[0])
        self._deliver(notices.STUCK_NOTICE)

    def _wait(self) -> Iterator[Callable[[], None]]:
        now = time.monotonic()
        dues = [self._timer_due, self._refreshing.due, self._discovering.due]
        if self._paused:
            dues.append(now + self._paused_until - time.time())
        else:
            dues += [self._undelivered.due, self._outlets.retry_due, self._scanner.next_look(list(self._roster), now)]
        seconds = max(0.01, max(min(due for due in dues if due is not None), self._failed.due or 0) - now)
        before = time.time()  # unlike the monotonic clock, this one runs on during sleep
        with contextlib.suppress(queue.Empty):
            with self._guard.resting():
                message = self._inbox.get(timeout=seconds)
            yield message
        if time.time() - before > seconds + _SLEEP_GAP_S:
            _log.info("resumed from sleep")
            self._roster.demand_all(time.monotonic() + _AFTER_RESUME_S, reprobe=True)
        for _ in range(self._inbox.qsize()):
            yield self._inbox.get()

    def _advance(self, now: float) -> None:
        if self._refreshing.take(now):
            self._refresh()
        if now >= self._timer_due:
            self._compare_footprints(now)
        discovery = self._surroundings.discovery
        if self._discovering.take(now) and (discovery.near.moved() or discovery.wide.moved()):
            self._rediscover()
        if self._watcher.revive():
            self._rewatch()
            self._compare_footprints(now)
        if self._paused != (time.time() < self._paused_until):
            self._paused = not self._paused
            _log.info("paused" if self._paused else "resumed")
            self._scanner.close()
            self._roster.demand_all(now, reprobe=False)
        if not self._paused:
            self._scan_and_alert(time.monotonic())
        if self._failed.due and now > self._failed.due + _TIMER_S:
            self._failed, self._failure = Backoff(), None
        self._publish()

    def _scan_and_alert(self, now: float) -> None:
        subjects = list(self._roster)
        self._scanner.advance(subjects, now)
        self._outlets.retry(now)
        if self._scanner.checks_are_done(subjects, now) and self._undelivered.is_over(now):
            all_done = self._scanner.all_are_done(subjects, now)
            if self._alerter.update([subject.verdict for subject in subjects], all_done=all_done):
                self._undelivered = Backoff()
            else:
                self._undelivered.fail(time.monotonic())

    def _compare_footprints(self, now: float) -> None:
        """Catches what no watch covers."""
        self._timer_due = now + (_POLLING_TIMER_S if self._polls or self._watcher.problem else _TIMER_S)
        moved = {subject.id for subject in self._roster if subject.checks.due is None and subject.footprint.moved()}
        if self._refreshing.due is None and self._surroundings.moved():
            moved.add(_SURROUNDINGS)
        if now >= self._wide_due or (self._discovering.due is None and self._surroundings.discovery.near.moved()):
            self._wide_due = now + _TIMER_S
            moved.add(_DISCOVERY)
        self._disturb(moved | {_REQUESTS})
        self._board.beat()
        self._alerter.save()

    def _disturb(self, owners: set[str]) -> None:
        now = time.monotonic()
        for request in take_requests(self._folders) if _REQUESTS in owners else ():
            self._obey(request)
        settlings = {id: subject.checks for id, subject in self._roster.by_id.items()}
        settlings |= {_SURROUNDINGS: self._refreshing, _DISCOVERY: self._discovering}
        for owner in owners & settlings.keys():
            settlings[owner].disturb(now)

    def _obey(self, request: Request) -> None:
        if request is Request.STOP:
            self._stopping = True
        elif request is Request.REFRESH:
            self._paused_until = paused_until(self._folders)
            self._board.forget()
        else:
            self._refreshing.at(time.monotonic())
            self._roster.demand_all(time.monotonic(), reprobe=True)

    def _show_once(self, notice: Notice) -> None:
        self._deliver(notice)

    def _refresh(self) -> None:
        surroundings = self._surroundings
        variables, mistake = surroundings.variables, surroundings.settings_mistake
        surroundings.refresh()
        if surroundings.settings_mistake not in (None, mistake):
            self.announce(notices.settings_mistake(str(surroundings.settings_mistake)))
        if surroundings.variables != variables:
            self._roster.demand_all(time.monotonic(), reprobe=False)
        self._rediscover()
        if surroundings.moved():
            self._refreshing.disturb(time.monotonic())

    def _rediscover(self) -> None:
        self._surroundings.rediscover()
        self._roster.update(time.monotonic())
        discovery = self._surroundings.discovery
        self._discovery_interests = (
            [] if self._polls else within_limit(discovery.near, discovery.wide, limit=_DISCOVERY_WATCHES)
        )
        self._rewatch()
        if discovery.near.moved():  # before its watches were in place
            self._discovering.disturb(time.monotonic())

    def _rewatch(self) -> None:
        wanted: dict[str, list[WatchTarget]] = {_REQUESTS: [(os.path.realpath(self._folders.requests), None)]}
        if not self._polls:
            wanted[_SURROUNDINGS] = interests(self._surroundings.footprint)
            wanted |= {subject.id: subject.interests for subject in self._roster}
            wanted[_DISCOVERY] = self._discovery_interests
        self._watcher.watch(wanted)
        if self._watcher.problem:
            self._timer_due = min(self._timer_due, time.monotonic() + _POLLING_TIMER_S)

    def _publish(self) -> None:
        shown = [s for s in self._roster if s.known.named or s.report.is_for_gpu or not s.report.checked_at]
        counted = [subject for subject in shown if not self._alerter.is_old_wreck(subject.verdict)]
        waiting = "an alert is waiting, because no notification service answers" if self._undelivered.due else None
        problems = [self._surroundings.settings_mistake, self._surroundings.shell_problem, self._failure]
        problems += [
            self._watcher.problem,
            self._scanner.problem,
            self._outlets.problem,
            self._metrics.problem,
            waiting,
        ]
        until = end_as_text(self._paused_until) if self._paused else None
        subjects, scans = list(self._roster), self._scanner.finished
        dues = [self._refreshing.due, self._discovering.due, *(subject.checks.due for subject in subjects)]
        idle = all(due is None for due in dues) and self._scanner.all_are_done(subjects, time.monotonic())
        report = Report(
            overall_status(subject.report.status for subject in counted),
            self._scanner.machine,
            tuple(subject.report for subject in shown if subject.known.named or subject.report.is_for_gpu),
            AgentStatus(True, os.getpid(), tuple(filter(None, problems)), self._paused, until, False, scans, idle),
        )
        self._board.publish(report)
        if self._metrics.write(report, self._surroundings.settings.metrics_file):
            self._inbox.put(self._publish)
