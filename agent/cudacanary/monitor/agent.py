"""The agent's main loop. Everything runs on one thread, and other threads only post callbacks to it.

The loop turns file events, requests and timers into events for the state machine, and publishes the result.
"""

import contextlib
import logging
import math
import os
import queue
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from cudacanary.discovery.known import KnownEnvironment
from cudacanary.history.store import History
from cudacanary.inventory.nvidia.kernel import gpu_is_asleep
from cudacanary.inventory.variables.windows import follow_stored_variables
from cudacanary.messages import Message, say, verbatim
from cudacanary.model.report import AgentStatus, Report, Source, Status, overall_status
from cudacanary.monitor.delivery.channels import Channels
from cudacanary.monitor.inputs import InstallerTracker, ScanInputs
from cudacanary.monitor.keeper import Keeper
from cudacanary.monitor.scan import Scan
from cudacanary.monitor.scheduler import Scheduler, World
from cudacanary.monitor.scheduling import events
from cudacanary.monitor.scheduling.environment import AwaitingProbe, Checking, Idle, Probing
from cudacanary.monitor.scheduling.step import POLL_S
from cudacanary.monitor.self_checks import InstallWatcher, StallGuard
from cudacanary.monitor.status_file import MetricsFile, StatusFile
from cudacanary.monitor.timers import Backoff, Settling, after_change, no_later_than
from cudacanary.monitor.watching.changes import TIMER_S, ChangeDetector
from cudacanary.monitor.watching.watcher import watch_targets, within_limit
from cudacanary.presentation import language, notices
from cudacanary.presentation.notices import Notice
from cudacanary.system.files.disk import Footprint
from cudacanary.system.files.folders import Folders
from cudacanary.system.host import Host
from cudacanary.system.processes.instance import Request, pause_end_timestamp, paused_until, take_requests
from cudacanary.system.processes.own_process import as_typed, release_memory

_log = logging.getLogger(__name__)
# A wait that overran by this much means that the machine was asleep.
_SLEEP_GAP_S = 30.0
_AFTER_RESUME_S = 10.0
_DISCOVERY_WATCHES = 32
# On Windows, reading a folder costs ten times as much, and every drive is searched.
_WINDOWS_WIDE_SEARCH_S = 900.0
# The owners of the watches that belong to no environment.
_REQUESTS, _INPUTS, _DISCOVERY, _INSTALL = "<requests>", "<inputs>", "<discovery>", "<install>"
_ALERT_WAITING = say(
    "an alert is waiting, because no notification service answers; `cudacanary shell-hook` shows it in a terminal"
)


class Agent:
    def __init__(
        self,
        host: Host,
        folders: Folders,
        only: Sequence[KnownEnvironment],
        deliver: Callable[[Notice], bool],
        show: Callable[[Report], None],
    ) -> None:
        self._folders, self._install = folders, InstallWatcher(folders)
        self._inbox: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._inputs, self._watches_all = ScanInputs(host, folders, only), not only
        # On Windows a watch holds its folder open, and nobody could delete or rename the folders above it.
        self._changes = ChangeDetector(lambda owners: self._post(self._on_file_event, owners), polls=host.windows)
        self._channels = Channels(deliver, folders, lambda: self._inputs.settings, time.monotonic)
        self._installers = InstallerTracker(History(folders), lambda: self._post(self._rediscover))
        self._keeper = Keeper(folders, self._offer_once, self._deliver)
        world = World(
            clock=time.monotonic,
            variables=lambda: self._inputs.variables,
            start_scan=Scan,
            running_installers=self._installers.running_installers,
            gpu_is_asleep=partial(gpu_is_asleep, host),
            deliver=self._deliver,
            watch=self._follow,
            with_kept=self._keeper.described,
        )
        self._scheduler = Scheduler(History(folders), world)
        self._status_file, self._metrics = StatusFile(folders, show), MetricsFile()
        self._settling: dict[str, Settling] = {_INPUTS: Settling(due=0.0)}
        self._timer_ran_at = self._wide_search_ran_at = -math.inf
        self._wide_search_s = _WINDOWS_WIDE_SEARCH_S if host.windows else TIMER_S
        self._restart = Backoff()
        self._failure: Message | None = None
        self._paused_until = paused_until(folders)
        self._stopping = False
        self.wants_restart = False
        """Whether `run` ended so that a new agent can take over."""
        self._guard = StallGuard(self._report_stuck)

    def request(self, request: Request) -> None:
        """Queue a request. This is safe to call from any thread and from a signal handler."""
        self._post(self._handle_request, request)

    def announce(self, notice: Notice) -> None:
        """Show a notice on this machine, without retrying. This is safe to call from any thread."""
        self._post(self._channels.show_here, notice)

    def run(self) -> None:
        with contextlib.closing(self._changes), contextlib.closing(self._scheduler), contextlib.closing(self._keeper):
            self._status_file.discard()
            follow_stored_variables(lambda: self._post(self._mark_changed, {_INPUTS}))
            while not self._stopping:
                try:
                    if self._restart.is_over(time.monotonic()):
                        self._advance(time.monotonic())
                    for message in self._posted() if self.wants_restart else self._wait():
                        message()
                except Exception as error:  # an agent that dies silently is worse than none
                    self._recover(error)
        self._status_file.mark_stopped()
        self._metrics.remove()

    def _post(self, callback: Callable[..., object], *args: object) -> None:
        self._inbox.put(partial(callback, *args))

    def _deliver(self, notice: Notice) -> bool:
        """Deliver a notice. Its command is written for a new terminal, whose PATH differs from the agent's."""
        program = tuple(as_typed(path=self._inputs.variables.get("PATH", "")))
        watched = [each.known for each in self._scheduler.state.environments.values()]
        names = Counter(each.name for each in watched)
        short = {each.id: each.name for each in watched if names[each.name] == 1 and each.name[:1].isalnum()}
        # With `run ENV`, the agent does not know which other environments have the same name.
        return self._channels.deliver(replace(notice, program=program, short_names=short if self._watches_all else {}))

    def _offer_once(self, milestone: str, notice: Notice) -> None:
        self._scheduler.offer_once(milestone, notice)

    def _follow(self, environment: KnownEnvironment, footprint: Footprint) -> None:
        self._changes.follow(environment, footprint)
        self._keeper.scanned(environment.id, footprint)

    def _advance(self, now: float) -> None:
        scheduler, near, wide = self._scheduler, self._inputs.discovery.near, self._inputs.discovery.wide
        if self._has_settled(_INSTALL, now):
            self._check_install()
        if self.wants_restart:
            return
        if self._has_settled(_INPUTS, now) and self._inputs.moved():
            self._refresh_inputs()
        elif self._has_settled(_DISCOVERY, now) and (near.footprint.moved() or wide.footprint.moved()):
            self._rediscover()
        if self._changes.revive() or now >= self._timer_ran_at + self._changes.timer_s:
            self._on_timer(now)
        if scheduler.state.paused != (paused := time.time() < self._paused_until):
            _log.info("paused" if paused else "resumed")
            scheduler.send(events.PauseChanged(paused))
        # A probe holds libraries open, which on Windows blocks any program that is changing them.
        self._changes.suspect(each.known.id for each in scheduler.state.in_phase(Probing))
        for id in self._changes.moved(now):
            scheduler.send(events.FilesChanged(id))
        if not paused:
            scans = scheduler.state.scans
            scheduler.advance()
            if scheduler.state.scans != scans and not scheduler.state.in_phase(Checking, Probing):  # all have ended
                release_memory()
            self._channels.retry()
        self._keeper.advance(scheduler.state, self._inputs.keep_bytes, now)
        if self._restart.due and now > self._restart.due + TIMER_S:
            self._restart, self._failure = Backoff(), None
        self._publish()

    def _wait(self) -> Iterator[Callable[[], object]]:
        """Sleep until something is due or is posted, and yield what was posted."""
        now, state = time.monotonic(), self._scheduler.state
        dues = [self._timer_ran_at + self._changes.timer_s, self._changes.due, state.next_tick(now)]
        dues += [wait.due for wait in self._settling.values()]
        dues.append(now + POLL_S if self._keeper.is_busy else None)
        dues.append(now + self._paused_until - time.time() if state.paused else self._channels.retry_due)
        seconds = max(0.01, max(min(due for due in dues if due is not None), self._restart.due or 0) - now)
        before = time.time()  # unlike the monotonic clock, this one keeps running during sleep
        with contextlib.suppress(queue.Empty):
            with self._guard.resting():
                message = self._inbox.get(timeout=seconds)
            yield message
        if time.time() - before > seconds + _SLEEP_GAP_S:
            _log.info("resumed from sleep")
            self._scheduler.send(events.ScanAll(reprobe=True, delay_s=_AFTER_RESUME_S))
        yield from self._posted()

    def _posted(self) -> Iterator[Callable[[], object]]:
        for _ in range(self._inbox.qsize()):
            yield self._inbox.get()

    def _check_install(self) -> None:
        install, had_problem = self._install, self._install.problem is not None
        if install.is_being_replaced:
            self._mark_changed({_INSTALL})
        elif install.should_restart():
            _log.info("its install or its state folder has been replaced, so it starts afresh")
            self._stopping = self.wants_restart = True
        elif install.problem and not had_problem:
            _log.warning("%s", install.problem)
            self._deliver(notices.cannot_scan(install.problem))

    def _has_settled(self, owner: str, now: float) -> bool:
        """Return whether an owner's wait for changes to stop is over, and if so, remove the wait."""
        return owner in self._settling and self._settling[owner].due <= now and bool(self._settling.pop(owner))

    def _on_timer(self, now: float) -> None:
        """Poll everything, to catch the changes that no watch covers."""
        self._timer_ran_at, suspects = now, {_REQUESTS}
        suspects.update(each.known.id for each in self._scheduler.state.in_phase(Idle, AwaitingProbe))
        if _INSTALL not in self._settling and (self._install.problem or self._install.has_changed):
            suspects.add(_INSTALL)
        if _INPUTS not in self._settling and self._inputs.moved():
            suspects.add(_INPUTS)
        is_search_due = now >= self._wide_search_ran_at + self._wide_search_s
        if is_search_due or (_DISCOVERY not in self._settling and self._inputs.discovery.near.footprint.moved()):
            self._wide_search_ran_at = now
            suspects.add(_DISCOVERY)
        self._mark_changed(suspects)
        self._status_file.beat()
        self._scheduler.save_alerts_if_unsaved()

    def _on_file_event(self, owners: set[str]) -> None:
        state = self._scheduler.state
        untested = {id for id, each in state.environments.items() if each.known.source is Source.PROJECT}
        if not state.paused and owners & {_DISCOVERY, *untested}:
            self._installers.poll()
        self._mark_changed(owners)

    def _mark_changed(self, owners: set[str]) -> None:
        if _REQUESTS in owners:
            for request in take_requests(self._folders):
                self._handle_request(request)
        for owner in owners & {_INPUTS, _DISCOVERY, _INSTALL}:
            self._settling[owner] = after_change(self._settling.get(owner), time.monotonic())
        self._changes.suspect(owners)

    def _handle_request(self, request: Request) -> None:
        if request is Request.STOP:
            self._stopping, self.wants_restart = True, False
        elif request is Request.RETRY:
            self._scheduler.send(events.ErrorsInDoubt())
        elif request is Request.REFRESH:
            self._paused_until = paused_until(self._folders)
            self._status_file.show_again()
            self._keeper.reload()
        else:
            self._check_everything(reprobe=True)

    def _check_everything(self, *, reprobe: bool) -> None:
        self._inputs.invalidate()
        self._settling[_INPUTS] = no_later_than(self._settling.get(_INPUTS), time.monotonic())
        self._scheduler.send(events.ScanAll(reprobe, every_test=reprobe))

    def _refresh_inputs(self) -> None:
        inputs = self._inputs
        variables, mistake = inputs.variables, inputs.settings_mistake
        inputs.refresh()
        if not inputs.settings_mistake:
            language.use_setting(inputs.settings.language)
            self._status_file.show_again()
        if inputs.settings_mistake and str(inputs.settings_mistake) != str(mistake):
            self.announce(notices.settings_mistake(inputs.settings_mistake))
        if inputs.variables != variables:
            self._scheduler.send(events.ScanAll(reprobe=False))
        requests = os.path.realpath(self._folders.requests)
        self._changes.watch(_REQUESTS, lambda: [(requests, None)], polled=[requests])
        self._changes.watch(_INSTALL, lambda: [(os.path.realpath(f.parent), f.name) for f in self._install.files])
        self._changes.watch(_INPUTS, lambda: watch_targets(inputs.footprint), polled=[self._folders.settings])
        self._rediscover()
        if inputs.moved():  # changed before the watches were in place
            self._mark_changed({_INPUTS})

    def _rediscover(self) -> None:
        self._inputs.rediscover()
        discovery, candidates = self._inputs.discovery, self._inputs.candidates
        self._scheduler.discovered(candidates(discovery.wanted), candidates(discovery.others))
        self._changes.keep_only(self._scheduler.state.environments.keys())
        footprints = discovery.near.footprint, discovery.wide.footprint
        self._changes.watch(_DISCOVERY, lambda: within_limit(*footprints, limit=_DISCOVERY_WATCHES))
        if discovery.near.footprint.moved():  # changed before the watches were in place
            self._mark_changed({_DISCOVERY})

    def _recover(self, error: Exception) -> None:
        _log.exception("a part of the agent failed, and starts again")
        self._failure = say("a part of the agent failed and was restarted: {error}", error=repr(error))
        self._restart = self._restart.after_failure(time.monotonic())
        with contextlib.suppress(Exception):
            self._check_everything(reprobe=False)
            self._publish()

    def _report_stuck(self) -> None:
        """Tell the user that the loop is stuck. This runs on the `StallGuard` thread."""
        notice = notices.stuck()
        self._status_file.mark_stuck(notice.details[0])
        self._channels.show_here(notice)

    def _publish(self) -> None:
        state, inputs = self._scheduler.state, self._inputs
        waiting = _ALERT_WAITING if state.delivery.due else None
        problems: list[object] = [inputs.settings_mistake, inputs.shell_problem, self._failure, self._changes.problem]
        problems += [self._scheduler.problem, self._channels.problem, self._metrics.problem, waiting]
        unscannable = (
            say("it cannot check {name}: {reason}", name=each.known.name, reason=each.failure)
            for each in state.unscannable
        )
        problems.append(self._install.problem or next(unscannable, None))
        # Ignore discovery: the status file may be in a searched folder, so the agent would never be idle.
        is_settled = _INPUTS not in self._settling and self._changes.due is None
        agent = AgentStatus(
            running=True,
            pid=os.getpid(),
            problems=tuple(verbatim(problem) for problem in problems if problem),
            notes=tuple(inputs.discovery.notes),
            paused=state.paused,
            paused_until=pause_end_timestamp(self._paused_until) if state.paused else None,
            scans=state.scans,
            idle=state.is_idle and is_settled and not self._keeper.is_busy,
        )
        report = self._keeper.added_to(state.report(agent))
        if self._install.problem:
            report = replace(report, status=overall_status([report.status, Status.WARNING]))
        self._status_file.publish(report)
        if self._metrics.write(report, inputs.settings.metrics_file):
            self._post(self._publish)
