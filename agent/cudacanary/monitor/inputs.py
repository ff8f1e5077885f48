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
from cudacanary.inventory.variables.windows import stored_variables
from cudacanary.masking import learn_secrets
from cudacanary.monitor.scheduling.events import Candidate
from cudacanary.monitor.terminal import NewTerminal
from cudacanary.sentences import agent as say
from cudacanary.sentences.message import Message
from cudacanary.system.disk import Disk
from cudacanary.system.folders import Folders
from cudacanary.system.footprint import Footprint
from cudacanary.system.host import Host
from cudacanary.system.settings import Settings, load_settings

_log = logging.getLogger(__name__)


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
                self.shell_problem = say.LAST_VARIABLES_STAND(problem=self._terminal.problem.message)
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
