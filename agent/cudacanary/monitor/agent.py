"""The agent's loop. Everything happens on its one thread; other threads only post to it."""

import contextlib
import functools
import logging
import os
import queue
import time
from collections.abc import Callable, Iterator, Sequence

from cudacanary.history.store import History
from cudacanary.inventory.known import Known
from cudacanary.monitor.alerts import Alerter
from cudacanary.monitor.board import write_status
from cudacanary.monitor.notices import Notice
from cudacanary.monitor.scanner import Scanner
from cudacanary.monitor.schedule import Settling
from cudacanary.monitor.subject import Subject
from cudacanary.monitor.surroundings import Surroundings
from cudacanary.monitor.watcher import Watcher
from cudacanary.monitor.watchplan import Interest, interests
from cudacanary.report import AgentState, Report, overall_status
from cudacanary.system.folders import Folders
from cudacanary.system.host import Host
from cudacanary.system.instance import Request, take_requests

_log = logging.getLogger(__name__)

_TIMER_S, _POLLING_TIMER_S = 60.0, 2.0
_FIRST_RETRY_S, _LAST_RETRY_S = 2.0, 120.0
# A wait that overran by this much means that the machine was asleep.
_SLEEP_GAP_S = 30.0
_AFTER_RESUME_S = 10.0
_REQUESTS, _SURROUNDINGS = "<requests>", "<surroundings>"


class Agent:
    def __init__(
        self,
        host: Host,
        folders: Folders,
        only: Sequence[Known],
        deliver: Callable[[Notice], bool],
        show: Callable[[Report], None],
    ) -> None:
        self._folders, self._show = folders, show
        self._inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        # On Windows a watch holds its folder open, and nobody could delete or rename the folders above it.
        self._polls = host.windows
        history = History(folders)
        self._surroundings = Surroundings(host, folders, only)
        self._surroundings_settling = Settling()
        self._watcher = Watcher(lambda owners: self._inbox.put(functools.partial(self._disturb, owners)))
        self._scanner = Scanner(self._surroundings, history, self._rewatch)
        self._alerter = Alerter(history, deliver)
        self._subjects: dict[str, Subject] = {}
        self._shown: Report | None = None
        self._timer_due = 0.0
        self._retry_due: float | None = None
        self._retry_after = _FIRST_RETRY_S
        self._stopping = False

    def request(self, request: Request) -> None:
        """Safe from any thread and from a signal handler."""
        self._inbox.put(functools.partial(self._obey, request))

    def run(self) -> None:
        with contextlib.closing(self._watcher), contextlib.closing(self._scanner):
            self._refresh()
            while not self._stopping:
                self._advance(time.monotonic())
                for message in self._wait():
                    message()

    def _wait(self) -> Iterator[Callable[[], None]]:
        now = time.monotonic()
        dues = [self._timer_due, self._retry_due, self._surroundings_settling.due]
        dues.append(self._scanner.next_look(self._subjects.values(), now))
        seconds = max(0.01, min(due for due in dues if due is not None) - now)
        before = time.time()  # unlike the monotonic clock, this one runs on during sleep
        with contextlib.suppress(queue.Empty):
            yield self._inbox.get(timeout=seconds)
        if time.time() - before > seconds + _SLEEP_GAP_S:
            _log.info("resumed from sleep")
            self._check_all(time.monotonic() + _AFTER_RESUME_S)
        for _ in range(self._inbox.qsize()):
            yield self._inbox.get()

    def _advance(self, now: float) -> None:
        if now >= self._timer_due:
            self._compare_footprints(now)
        if self._surroundings_settling.take(now):
            self._refresh()
        subjects = self._subjects.values()
        self._scanner.advance(subjects, now)
        if self._scanner.checks_are_done(subjects, now) and now >= (self._retry_due or 0):
            all_done = self._scanner.all_are_done(subjects, now)
            if self._alerter.update([subject.verdict for subject in subjects], all_done=all_done):
                self._retry_due, self._retry_after = None, _FIRST_RETRY_S
            else:
                self._retry_due = time.monotonic() + self._retry_after
                self._retry_after = min(2 * self._retry_after, _LAST_RETRY_S)
        self._publish()

    def _compare_footprints(self, now: float) -> None:
        """Catches what no watch covers."""
        self._timer_due = now + (_POLLING_TIMER_S if self._polls or self._watcher.problem else _TIMER_S)
        moved = {id for id, subject in self._subjects.items() if not subject.checks.due and subject.footprint.moved()}
        if not self._surroundings_settling.due and self._surroundings.moved():
            moved.add(_SURROUNDINGS)
        self._disturb(moved | {_REQUESTS})

    def _disturb(self, owners: set[str]) -> None:
        now = time.monotonic()
        for request in take_requests(self._folders) if _REQUESTS in owners else ():
            self._obey(request)
        if _SURROUNDINGS in owners:
            self._surroundings_settling.disturb(now)
        for id in owners & self._subjects.keys():
            self._subjects[id].checks.disturb(now)

    def _obey(self, request: Request) -> None:
        if request is Request.STOP:
            self._stopping = True
            self._timer_due = 0
        else:
            self._surroundings_settling.at(time.monotonic())
            self._check_all(time.monotonic())

    def _check_all(self, when: float) -> None:
        for subject in self._subjects.values():
            subject.demand(when, reprobe=True)

    def _refresh(self) -> None:
        surroundings = self._surroundings
        before = (surroundings.variables, surroundings.settings)
        surroundings.refresh()
        changed, now = before != (surroundings.variables, surroundings.settings), time.monotonic()
        earlier = self._subjects
        self._subjects = {known.id: earlier.get(known.id) or Subject(known) for known in surroundings.environments}
        for known in surroundings.environments:
            subject = self._subjects[known.id]
            if changed or known.id not in earlier or subject.known != known:
                subject.known = known
                subject.demand(now, reprobe=False)
        self._alerter.discovered([known.id for known in surroundings.environments if not known.named])
        self._rewatch()
        if surroundings.moved():
            self._surroundings_settling.disturb(now)

    def _rewatch(self) -> None:
        wanted: dict[str, list[Interest]] = {_REQUESTS: [(os.path.realpath(self._folders.requests), None)]}
        if not self._polls:
            wanted[_SURROUNDINGS] = interests(self._surroundings.footprint)
            wanted |= {id: subject.interests for id, subject in self._subjects.items()}
        self._watcher.watch(wanted)
        if self._watcher.problem:
            self._timer_due = min(self._timer_due, time.monotonic() + _POLLING_TIMER_S)

    def _publish(self) -> None:
        shown = [s for s in self._subjects.values() if s.known.named or s.report.frameworks or not s.report.checked_at]
        counted = [subject for subject in shown if not self._alerter.is_old_wreck(subject.verdict)]
        undelivered = "an alert is waiting, because no notification service answers" if self._retry_due else None
        problems = [*self._surroundings.problems, self._watcher.problem, self._scanner.problem, undelivered]
        report = Report(
            overall_status(subject.report.status for subject in counted),
            self._scanner.machine,
            tuple(subject.report for subject in shown if subject.known.named or subject.report.frameworks),
            AgentState(True, os.getpid(), tuple(filter(None, problems))),
        )
        if report != self._shown:
            _log_changes(self._shown, report)
            self._shown = report
            self._show(report)
            try:
                write_status(self._folders, report)
            except OSError as error:
                _log.warning("cannot write %s: %s", self._folders.status, error)


def _log_changes(before: Report | None, after: Report) -> None:
    earlier = {(e.id, e.status, *(f.reason for f in e.errors)) for e in before.environments} if before else set()
    for environment in after.environments:
        if (environment.id, environment.status, *(f.reason for f in environment.errors)) not in earlier:
            cause = "".join(f": {error.title}" for error in environment.errors[:1])
            _log.info("%s is %s%s", environment.name, environment.status, cause)
