"""What every scan depends on: the settings, a new terminal's variables and the list of environments."""

import logging
import os
from collections.abc import Sequence

from cudacanary.errors import CanaryError
from cudacanary.inventory.known import Known, known_environments
from cudacanary.inventory.login import login_variables
from cudacanary.inventory.windows_variables import stored_variables
from cudacanary.system.folders import Folders
from cudacanary.system.footprint import Footprint
from cudacanary.system.host import Host
from cudacanary.system.settings import Settings, load_settings

_log = logging.getLogger(__name__)


class Surroundings:
    def __init__(self, host: Host, folders: Folders, only: Sequence[Known]) -> None:
        """With `only`, no other environment is looked after."""
        self.host = host
        self.settings = Settings()
        self.variables = dict(os.environ)
        self.environments: list[Known] = []
        self.footprint = Footprint()
        self.problems: list[str] = []
        self._folders, self._only = folders, only
        self._stored = stored_variables()

    def moved(self) -> bool:
        return self.footprint.moved() or stored_variables() != self._stored

    def refresh(self) -> None:
        """Whatever cannot be read keeps its last good value."""
        self.footprint, self.problems = Footprint(), []
        self._stored = stored_variables()
        self.footprint.note(self._folders.settings)
        try:
            self.settings = load_settings(self._folders.settings)
        except CanaryError as error:
            self.problems.append(str(error))
        try:
            own = dict(os.environ)
            self.variables = login_variables(self.host, own, self.footprint) if self.settings.read_login_shell else own
        except CanaryError as error:
            self.problems.append(f"{error}, so the last known ones stand")
        views = (os.environ, self.variables)
        self.environments = list(self._only) or known_environments(self.host, views, self.settings)
        for problem in self.problems:
            _log.warning("%s", problem)
