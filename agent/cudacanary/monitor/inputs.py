"""What every scan depends on: the settings, a new terminal's variables and the list of environments."""

import contextlib
import logging
import os
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from cudacanary.discovery.known import KnownEnvironment
from cudacanary.discovery.search import Discovery, Memory, discover
from cudacanary.errors import CanaryError
from cudacanary.history.store import History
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
# A file that moves during this many starts in a row is not being edited: the shell writes it.
_TELLING_STARTS = 3
_MOST_STARTS = 6


class ScanInputs:
    def __init__(self, host: Host, folders: Folders, only: Sequence[KnownEnvironment]) -> None:
        """With `only`, no other environment is looked after."""
        self.host = host
        # Until the file can be read, it may be one that forbids running an environment's code.
        self.settings = Settings(probe="never")
        self.keep_bytes: int | None = None
        """None until then too: it may allow more kept files than the default, or none."""
        self.variables = dict(os.environ)
        self.discovery = Discovery(list(only))
        self.footprint = Footprint()
        self.settings_mistake: CanaryError | None = None
        self.shell_problem: Message | None = None
        self._folders, self._only = folders, only
        self._memory = Memory()
        self._stored, self._terminal = stored_variables(), NewTerminal(host)
        self._is_in_doubt = True

    def moved(self) -> bool:
        return self._is_in_doubt or self.footprint.moved() or stored_variables() != self._stored

    def doubt(self) -> None:
        """Count as moved until the next `refresh`."""
        self._is_in_doubt = True

    def refresh(self) -> None:
        """Read the settings and the variables again. Whatever cannot be read keeps its last good value."""
        disk = Disk()
        self.footprint, self.settings_mistake, self.shell_problem = disk.footprint, None, None
        self._stored, self._is_in_doubt = stored_variables(), False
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
            if self._terminal.problem:
                self.shell_problem = say(
                    "{problem}, so the last known variables are used", problem=self._terminal.problem.message
                )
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


# MERGED Follow a new terminal's variables, and tell a real change from what the shell does anew at each start.
class NewTerminal:
    def __init__(self, host: Host) -> None:
        self.variables: dict[str, str] | None = None
        """The last that could be read."""
        self.problem: CanaryError | None = None
        self.footprint = Footprint()
        self._host = host
        self._written_by_shell: set[str] = set()

    def read(self) -> None:
        readings: list[dict[str, str]] = []
        disturbed = 0
        for _ in range(_MOST_STARTS):
            disk, self.problem = Disk(), None
            try:
                readings.append(login_variables(self._host, dict(os.environ), disk))
            except CanaryError as error:
                self.problem = error
            moved = set(disk.footprint.moved_paths())
            disturbed = 0 if moved <= self._written_by_shell else disturbed + 1
            if disturbed == _TELLING_STARTS:
                self._written_by_shell |= moved
            elif disturbed:  # the edit would pass for something that differs at each start
                readings.clear()
                continue
            if self.problem or len(readings) > 1 or self.variables in (None, *readings):
                break
        anew = {path: stamp_of(path) for path in moved & self._written_by_shell}
        self.footprint = Footprint(disk.footprint.stamps | anew)
        if readings and (self.variables is None or _really_differ(self.variables, readings[-2:], self._host)):
            self.variables = readings[-1]


def _really_differ(known: Variables, readings: Sequence[Variables], host: Host) -> bool:
    """Whether the readings agree with each other on something that `known` lacks.

    They are compared entry by entry, since some tools put a new folder on PATH for each terminal.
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
