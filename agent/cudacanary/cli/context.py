"""What the commands share: this machine, the user's settings, and what ENV arguments stand for."""

import contextlib
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from cudacanary.errors import CanaryError
from cudacanary.history.store import History
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.known import Known, known_environments, resolve
from cudacanary.system.folders import user_folders
from cudacanary.system.host import this_host
from cudacanary.system.settings import Settings, load_settings


class Context:
    def __init__(self) -> None:
        self.host = this_host()
        self.folders = user_folders()
        self.history = History(self.folders)

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.folders.settings)

    @cached_property
    def variables(self) -> dict[str, str]:
        """The caller's. A relative folder in a search path means here, wherever a probe later runs."""
        variables = dict(os.environ)
        for name in ("LD_LIBRARY_PATH", "PYTHONPATH"):
            entries = self.host.entries(variables, name)
            if not all(os.path.isabs(entry) or entry.startswith("$") for entry in entries):
                variables[name] = self.host.list_separator.join(map(os.path.abspath, entries))
        return variables

    def known(self) -> list[Known]:
        """With those that the agent was told to watch."""
        from cudacanary.monitor.board import read_status

        known = {entry.id: entry for entry in known_environments(self.host, [self.variables], self.settings)}
        for report in read_status(self.folders).environments:
            if os.path.exists(report.id):
                known.setdefault(report.id, Known(report.id, report.name, Path(report.prefix), named=False))
        return list(known.values())

    def resolve(self, word: str) -> Environment:
        environment = resolve(word, lambda: [entry.id for entry in self.known()], self._remembered)
        if environment.windows != self.host.windows:
            system = "Windows" if environment.windows else "Linux"
            raise CanaryError(f"{environment.prefix} is a {system} environment: run cudacanary on {system} to check it")
        return environment

    def _remembered(self) -> Iterator[str]:
        with contextlib.suppress(CanaryError):
            yield from self.history.environments()
