"""The inputs of every scan: the settings, a new terminal's variables, the environments and which are trusted."""

import contextlib
import logging
import os
import time
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from cudacanary.discovery.known import KnownEnvironment, trust_milestone
from cudacanary.discovery.search import Discovery, Memory, discover
from cudacanary.errors import CanaryError
from cudacanary.history.store import History
from cudacanary.installers.activity import Activity, running_installers
from cudacanary.inventory.environment.locate import environment_at
from cudacanary.inventory.variables.login import login_variables
from cudacanary.inventory.variables.windows import stored_variables
from cudacanary.masking import learn_secrets
from cudacanary.messages import Message, say
from cudacanary.monitor.scheduling.events import Candidate
from cudacanary.system.files.disk import Disk, Footprint, stamp_of
from cudacanary.system.files.folders import Folders
from cudacanary.system.host import Host, Variables
from cudacanary.system.settings import Settings, load_settings

_log = logging.getLogger(__name__)
# A file that changes during this many shell starts in a row is written by the shell, not edited by the user.
_SHELL_WRITE_STARTS = 3
_MAX_STARTS = 6
# Listing processes takes some milliseconds, and a busy home folder would trigger it for every file.
_POLL_INTERVAL_S = 0.25


class ScanInputs:
    def __init__(self, host: Host, folders: Folders, only: Sequence[KnownEnvironment]) -> None:
        """If `only` is not empty, watch only those environments."""
        self.host = host
        # Run no probes until the settings can be read, since they may forbid running an environment's code.
        self.settings = Settings(probe="never")
        self.keep_bytes: int | None = None
        """The size limit for kept files. None until the settings are read, since they may raise it or set it to 0."""
        self.variables = dict(os.environ)
        self.discovery = Discovery(list(only))
        self.footprint = Footprint()
        self.settings_mistake: CanaryError | None = None
        self.shell_problem: Message | None = None
        self._folders, self._only = folders, only
        self._memory = Memory()
        self._stored, self._terminal = stored_variables(), NewTerminal(host)
        self._is_stale = True

    def moved(self) -> bool:
        return self._is_stale or self.footprint.moved() or stored_variables() != self._stored

    def invalidate(self) -> None:
        """Make `moved` return True until the next `refresh`."""
        self._is_stale = True

    def refresh(self) -> None:
        """Read the settings and the variables again. Whatever cannot be read keeps its last good value."""
        disk = Disk()
        self.footprint, self.settings_mistake, self.shell_problem = disk.footprint, None, None
        self._stored, self._is_stale = stored_variables(), False
        disk.note(self._folders.settings)
        try:
            self.settings = load_settings(self._folders.settings)
            self.keep_bytes = self.settings.keep_bytes
        except CanaryError as error:
            self.settings_mistake = error
        if self.settings.read_login_shell:
            self._terminal.read()
            self.variables = self._terminal.variables or self.variables
            learn_secrets(self.variables)
            self.footprint.stamps.update(self._terminal.footprint.stamps)
            if failure := self._terminal.problem:
                self.shell_problem = say("{problem}, so the last known variables are used", problem=failure.message)
        else:
            self.variables = dict(os.environ)
        for problem in filter(None, (self.settings_mistake, self.shell_problem)):
            _log.warning("%s", problem)

    def rediscover(self) -> None:
        if not self._only:
            history, found = History(self._folders), [known.id for known in self.discovery.wanted]
            with contextlib.suppress(CanaryError):  # the scheduler reports a history that cannot be used
                self._memory = Memory(history.milestones(), history.environments())
            memory = replace(self._memory, environments={*self._memory.environments, *found})
            self.discovery = discover(self.host, (os.environ, self.variables), self.settings, memory)

    def candidates(self, environments: Iterable[KnownEnvironment]) -> list[Candidate]:
        return [Candidate(each, each.policy(self.settings), each.needs_adding(self.settings)) for each in environments]


class NewTerminal:
    """Track the variables that a new terminal gets, ignoring values that the shell changes at every start."""

    def __init__(self, host: Host) -> None:
        self.variables: dict[str, str] | None = None
        """The last variables that were read successfully."""
        self.problem: CanaryError | None = None
        self.footprint = Footprint()
        self._host = host
        self._written_by_shell: set[str] = set()

    def read(self) -> None:
        readings: list[dict[str, str]] = []
        starts_with_changes = 0
        for _ in range(_MAX_STARTS):
            disk, self.problem = Disk(), None
            try:
                readings.append(login_variables(self._host, dict(os.environ), disk))
            except CanaryError as error:
                self.problem = error
            moved = set(disk.footprint.moved_paths())
            starts_with_changes = 0 if moved <= self._written_by_shell else starts_with_changes + 1
            if starts_with_changes == _SHELL_WRITE_STARTS:
                self._written_by_shell |= moved
            elif starts_with_changes:  # the edit would look like a value that differs at each start
                readings.clear()
                continue
            if self.problem or len(readings) > 1 or self.variables in (None, *readings):
                break
        restamped = {path: stamp_of(path) for path in moved & self._written_by_shell}
        self.footprint = Footprint(disk.footprint.stamps | restamped)
        if readings and (self.variables is None or _really_differ(self.variables, readings[-2:], self._host)):
            self.variables = readings[-1]


def _really_differ(known: Variables, readings: Sequence[Variables], host: Host) -> bool:
    """Return whether the readings agree with each other on a value that differs from `known`.

    Values are compared entry by entry, since some tools put a new folder on PATH for each terminal.
    """
    for name in {*known, *readings[0]}:
        before, one, other = (
            each[name].split(host.list_separator) if name in each else [] for each in (known, readings[0], readings[-1])
        )
        if len(one) != len(other):
            continue
        if len(before) != len(one) or any(a == b != old for old, a, b in zip(before, one, other, strict=True)):
            return True
    return False


class InstallerTracker:
    def __init__(self, history: History, on_new: Callable[[], None]) -> None:
        self._history, self._on_new = history, on_new
        self._seen: set[str] = set()
        self._next_poll = 0.0

    def running_installers(self) -> list[Activity]:
        installers = running_installers()
        environments = (environment_at(prefix) for installer in installers for prefix in installer.trusted_prefixes)
        for milestone in {trust_milestone(each) for each in environments if each} - self._seen:
            with contextlib.suppress(CanaryError):
                if self._history.is_first(milestone):
                    self._on_new()
                self._seen.add(milestone)
        return installers

    def poll(self) -> None:
        """Check for installers. Call this at the first sign of a change, since uv may exit before a scan is due."""
        if time.monotonic() >= self._next_poll:
            self._next_poll = time.monotonic() + _POLL_INTERVAL_S
            self.running_installers()
