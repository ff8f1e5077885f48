"""What every scan depends on: the settings, a new terminal's variables and the list of environments."""

import contextlib
import logging
import os
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from cudacanary.discovery.known import KnownEnvironment
from cudacanary.discovery.search import Discovery, discover
from cudacanary.errors import CanaryError
from cudacanary.history.store import History
from cudacanary.inventory.variables.login import login_variables
from cudacanary.inventory.variables.windows import stored_variables
from cudacanary.model.kinds import Kind, Trait
from cudacanary.monitor.scheduling.events import Candidate
from cudacanary.sentences import agent as say
from cudacanary.sentences.message import Message
from cudacanary.system.disk import Disk
from cudacanary.system.folders import Folders
from cudacanary.system.footprint import Footprint
from cudacanary.system.host import Host
from cudacanary.system.settings import Settings, load_settings

_log = logging.getLogger(__name__)
# What the user has chosen, such as an environment that never had CUDA, must not colour the icon.
_AGENT_MUTES = tuple(kind for kind in Kind if kind.has(Trait.USERS_CHOICE))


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
        self._milestones: set[str] = set()
        self._stored = stored_variables()

    def moved(self) -> bool:
        return self.footprint.moved() or stored_variables() != self._stored

    def refresh(self) -> None:
        """Read the settings and the variables again. Whatever cannot be read keeps its last good value."""
        disk = Disk()
        self.footprint, self.settings_mistake, self.shell_problem = disk.footprint, None, None
        self._stored = stored_variables()
        disk.note(self._folders.settings)
        try:
            self.settings = load_settings(self._folders.settings)
            self.keep_bytes = self.settings.keep_bytes
        except CanaryError as error:
            self.settings_mistake = error
        try:
            own = dict(os.environ)
            self.variables = login_variables(self.host, own, disk) if self.settings.read_login_shell else own
        except CanaryError as error:
            self.shell_problem = say.LAST_VARIABLES_STAND(problem=error.message)
        for problem in filter(None, (self.settings_mistake, self.shell_problem)):
            _log.warning("%s", problem)

    def rediscover(self) -> None:
        if not self._only:
            with contextlib.suppress(CanaryError):  # the scheduler reports a history that cannot be used
                self._milestones = History(self._folders).milestones()
            self.discovery = discover(self.host, (os.environ, self.variables), self.settings, self._milestones)

    def candidates(self, environments: Iterable[KnownEnvironment]) -> list[Candidate]:
        candidates = []
        for known in environments:
            policy = known.policy(self.settings)
            policy = replace(policy, muted=(*policy.muted, *_AGENT_MUTES))
            candidates.append(Candidate(known, policy, known.needs_adding(self.settings)))
        return candidates
