"""Manage kept files for the agent: start a child to save each settled environment, or to free a full disk."""

import contextlib
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.codec import from_json, to_json
from cudacanary.errors import CanaryError
from cudacanary.history.kept.index import read_indexes
from cudacanary.history.kept.summary import kept_for, total_held
from cudacanary.history.kept.untold import pass_on
from cudacanary.history.store import History
from cudacanary.model.report import EnvironmentReport, Kept, Report
from cudacanary.monitor.scheduling.step import State
from cudacanary.presentation import notices
from cudacanary.presentation.notices import Notice
from cudacanary.system.files.disk import Footprint
from cudacanary.system.files.folders import Folders, user_folders
from cudacanary.system.processes.children import Child

_log = logging.getLogger(__name__)
# If deleting kept files does not free enough space, do not retry on every turn of the loop.
_TIDY_AGAIN_S = 5.0


class _Job(Struct, frozen=True):
    limit: int
    environment: str | None = None
    """The environment to save, or None to only enforce the limits."""
    seen: Footprint = Footprint()
    project: str | None = None


class Keeper:
    def __init__(
        self, folders: Folders, offer_once: Callable[[str, Notice], None], deliver: Callable[[Notice], bool]
    ) -> None:
        self._folders, self._offer_once, self._deliver = folders, offer_once, deliver
        self._indexes = read_indexes(folders)
        self._summaries: dict[str, Kept | None] = {}
        """A cache. Each summary reads the disk and the history, which is slow with hundreds of environments."""
        self._footprints: dict[str, Footprint] = {}
        self._kept_under: dict[str, int] = {}
        """The size limit in force when each environment's latest scan was saved. Absent until that job starts."""
        self._running: tuple[_Job, Child] | None = None
        self._tidied_for: object = None
        self._may_tidy_at = 0.0

    @property
    def is_busy(self) -> bool:
        return self._running is not None

    def scanned(self, id: str, footprint: Footprint) -> None:
        self._footprints[id] = footprint
        self._kept_under.pop(id, None)
        self._reread_indexes(id)

    def advance(self, state: State, limit: int | None, now: float) -> None:
        """Collect a finished job and start the next. `limit` is the size limit in bytes, or None while unknown."""
        if limit is None:
            return
        at_rest = [id for id, each in state.environments.items() if each.is_at_rest and each.is_shown]
        if self._running:
            job, child = self._running
            if child.running and job.environment in (None, *at_rest):
                return
            self._end(job, child, state)
        # The kept files of a deleted environment are deleted too.
        existing = {id for id in state.environments if os.path.exists(id)}
        short_of_space = {index.id for index in self._indexes.values() if index.lacking_bytes}
        situation = limit, existing, short_of_space
        # For a settled environment, a second attempt to free space would free nothing.
        must_free_space = now >= self._may_tidy_at and bool(short_of_space & (state.environments.keys() - set(at_rest)))
        self._footprints = {id: seen for id, seen in self._footprints.items() if id in state.environments}
        unkept = [id for id in at_rest if self._kept_under.get(id) != limit]
        if not limit:
            self._kept_under.clear()
        if limit and unkept:
            self._kept_under[unkept[0]] = limit
            project = state.environments[unkept[0]].candidate.policy.project
            self._start(_Job(limit, unkept[0], self._footprints[unkept[0]], project))
        elif situation != self._tidied_for or must_free_space:
            self._tidied_for, self._may_tidy_at = situation, now + _TIDY_AGAIN_S
            if self._folders.kept.exists():
                self._start(_Job(limit))

    def reload(self) -> None:
        """Reload the indexes, which `save` and `undo` may have changed."""
        self._indexes, self._summaries = read_indexes(self._folders), {}

    def described(self, report: EnvironmentReport) -> EnvironmentReport:
        if report.id not in self._summaries:
            self._summaries[report.id] = kept_for(report, self._indexes, History(self._folders))
        return replace(report, kept=self._summaries[report.id])

    def added_to(self, report: Report) -> Report:
        environments = tuple(map(self.described, report.environments))
        return replace(report, environments=environments, kept_bytes=total_held(self._indexes))

    def close(self) -> None:
        if self._running:
            self._running[1].close()

    def _reread_indexes(self, id: str) -> None:
        """Forget the summary of this environment, and of each whose index has changed."""
        before, self._indexes = self._indexes, read_indexes(self._folders)
        for changed in {id, *(index.id for index in {*before.values()} ^ {*self._indexes.values()})}:
            self._summaries.pop(changed, None)

    def _start(self, job: _Job) -> None:
        try:
            self._running = job, Child([sys.executable, "-P", "-m", __name__], stdin=to_json(job).encode())
        except OSError as error:
            _log.warning("cannot keep files: %s", error)

    def _end(self, job: _Job, child: Child, state: State) -> None:
        """Collect a job, or stop it if it still runs: an installer may be active, and the next scan starts another."""
        self._running, finished = None, child.finish(0)
        if finished.status:
            _log.warning("could not keep files: %s", finished.last_words)
        if job.environment:
            self._reread_indexes(job.environment)
        else:
            self.reload()
        pass_on(self._folders, lambda words: self._deliver(notices.housekeeping(words)))
        for id, environment in state.environments.items():
            report = self.described(environment.report)
            if report.kept and report.kept.problem and environment.is_shown:
                milestone = f"told that files are not kept for {to_json(id)}"
                self._offer_once(milestone, notices.not_kept(report, report.kept.problem))


def _run_job(job: _Job) -> None:
    from cudacanary.history.kept.saver import StateSaver, enforce_limits, free_for_absent_machines
    from cudacanary.history.kept.store import kept_lock
    from cudacanary.inventory.environment.locate import environment_at
    from cudacanary.inventory.inventory import lock_of
    from cudacanary.system.host import this_host

    if sys.platform != "win32":
        os.nice(5)
    folders = user_folders()
    with contextlib.suppress(CanaryError):  # the reason is recorded in the index
        if job.environment and (environment := environment_at(Path(job.environment))):
            lock = lock_of(environment, job.project, os.environ, this_host())
            StateSaver(environment, folders, this_host(), job.limit, lock).keep(job.seen)
        else:
            with kept_lock(folders):
                enforce_limits(folders, job.limit)
            free_for_absent_machines(folders)


if __name__ == "__main__":
    _run_job(from_json(_Job, sys.stdin.buffer.read()))
