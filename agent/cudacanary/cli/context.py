"""What the commands share: this machine, the user's settings, and what ENV arguments stand for."""

import contextlib
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from cudacanary.discovery.known import COMMAND_LINE, PROJECT, SETTINGS, KnownEnvironment, resolve
from cudacanary.errors import CanaryError
from cudacanary.history.store import History
from cudacanary.inventory.environment import Environment
from cudacanary.model.report import Report
from cudacanary.monitor.status_reader import read_status
from cudacanary.system.folders import user_folders
from cudacanary.system.host import this_host
from cudacanary.system.settings import Settings, covers, load_settings

if TYPE_CHECKING:
    from cudacanary.discovery.search import Discovery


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

    @cached_property
    def discovery(self) -> "Discovery":
        from cudacanary.discovery.search import discover

        return discover(self.host, [self.variables], self.settings)

    @cached_property
    def agents_report(self) -> Report:
        return read_status(self.folders)

    def known(self) -> list[KnownEnvironment]:
        """With those that the agent knows from its own variables or its command line."""
        known = {entry.id: entry for entry in self.discovery.wanted}
        for report in self.agents_report.environments:
            hidden = any(covers(entry, report.name, report.id) for entry in self.settings.ignore)
            if os.path.exists(report.id) and not hidden and report.source != SETTINGS:
                source = "the agent" if report.source == COMMAND_LINE else report.source or PROJECT
                known.setdefault(report.id, KnownEnvironment(report.id, report.name, Path(report.prefix), source))
        return list(known.values())

    def named(self, word: str) -> KnownEnvironment:
        return KnownEnvironment.of(self.resolve(word), COMMAND_LINE)

    def resolve(self, word: str) -> Environment:
        environment = resolve(word, lambda: [entry.id for entry in self.known()], self._less_likely)
        if environment.windows != self.host.windows:
            system = "Windows" if environment.windows else "Linux"
            raise CanaryError(f"{environment.prefix} is a {system} environment: run cudacanary on {system} to check it")
        return environment

    def _less_likely(self) -> Iterator[str]:
        yield from (known.id for known in (*self.discovery.ignored, *self.discovery.others))
        with contextlib.suppress(CanaryError):
            yield from self.history.environments()
