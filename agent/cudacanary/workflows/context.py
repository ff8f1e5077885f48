"""The context of every workflow and command: this machine, the user's settings and their environments."""

import contextlib
import copy
import os
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from cudacanary.discovery.known import KnownEnvironment, resolve
from cudacanary.errors import CanaryError
from cudacanary.history.store import History
from cudacanary.inventory.environment import Environment
from cudacanary.messages import Message, Sentence
from cudacanary.model.report import EnvironmentReport, Report, Source
from cudacanary.monitor.status_file import read_status
from cudacanary.system.files.folders import user_folders
from cudacanary.system.host import this_host
from cudacanary.system.settings import Settings, as_path, covers, load_settings
from cudacanary.workflows.dialog import Dialog

if TYPE_CHECKING:
    from cudacanary.discovery.search import Discovery
    from cudacanary.history.kept.saver import StateSaver
    from cudacanary.inventory.inventory import Inventory


class Context:
    def __init__(self, dialog: Dialog) -> None:
        self.dialog, self.host = dialog, this_host()
        self.folders = user_folders()
        self.named_by = Source.COMMAND_LINE
        """The source of a named environment. A name on the command line allows its tests, but a click does not."""
        self.history = History(self.folders)
        self.finished_undos = list(filter(None, map(self._finish_interrupted_undo, self.folders.journals())))
        """The ids of the environments in which this run has finished an interrupted undo."""

    def _finish_interrupted_undo(self, journal: Path) -> str | None:
        """Finish an undo and return its environment's id. This runs first: a half-restored one may not be found."""
        from cudacanary.repair.undo.journal import finish_interrupted

        try:
            finished = finish_interrupted(journal, self.folders)
        except CanaryError as error:
            self.dialog.complain(error)
            return None
        if finished:
            self.dialog.complain(finished.message)
        return finished.id if finished else None

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.folders.settings)

    def afresh(self) -> Self:
        """Return a context that reads the settings and the agent's report again."""
        fresh = copy.copy(self)
        for name in ("settings", "discovery", "agents_report"):
            vars(fresh).pop(name, None)
        return fresh

    @cached_property
    def variables(self) -> dict[str, str]:
        """The caller's variables, with relative search path entries made absolute, since probes run elsewhere."""
        variables = dict(os.environ)
        for name in ("LD_LIBRARY_PATH", "PYTHONPATH"):
            entries = self.host.entries(variables, name)
            # The loader itself expands an entry that starts with $ORIGIN.
            absolute = [
                entry if os.path.isabs(entry) or entry.startswith("$") else os.path.abspath(entry) for entry in entries
            ]
            if absolute != entries:
                variables[name] = self.host.list_separator.join(absolute)
        return variables

    @cached_property
    def discovery(self) -> "Discovery":
        from cudacanary.discovery.search import Memory, discover

        memory = Memory(self._from_history(self.history.milestones), self._from_history(self.history.environments))
        return discover(self.host, [self.variables], self.settings, memory)

    def _from_history(self, read: Callable[[], Collection[str]]) -> Collection[str]:
        """Return `read()`, or nothing if the history is missing or unusable. Commands that need it report that."""
        with contextlib.suppress(CanaryError):
            return read() if self.folders.history.exists() else ()
        return ()

    @cached_property
    def agents_report(self) -> Report:
        return read_status(self.folders)

    def known(self) -> list[KnownEnvironment]:
        """Return the known environments, including those from the agent's own variables or command line."""
        remembered = self._from_history(self.history.environments)  # these may have lost their framework
        known = {entry.id: entry for entry in self.discovery.wanted}
        known |= {entry.id: entry for entry in self.discovery.others if entry.id in remembered}
        for report in self.agents_report.environments:
            hidden = any(covers(entry, report.name, report.id) for entry in self.settings.ignore)
            if os.path.exists(report.id) and not hidden and report.source is not Source.SETTINGS:
                source = Source.AGENT if report.source is Source.COMMAND_LINE else report.source or Source.PROJECT
                known.setdefault(report.id, KnownEnvironment(report.id, report.name, Path(report.prefix), source))
        return list(known.values())

    def named(self, word: str) -> KnownEnvironment:
        return KnownEnvironment.of(self.resolve(word), self.named_by)

    def resolve(self, word: str) -> Environment:
        environment = resolve(word, lambda: [entry.id for entry in self.known()], self._fallback_ids)
        if environment.windows != self.host.windows:
            system = "Windows" if environment.windows else "Linux"
            wrong_system = Sentence("{prefix} is a {system} environment: run cudacanary on {system} to check it")
            raise CanaryError(wrong_system(prefix=environment.prefix, system=system))
        return environment

    def as_watched(self, environment: Environment) -> KnownEnvironment:
        """Return an environment with the source that the agent has for it. One that it does not know is not trusted."""
        from cudacanary.discovery.search import from_settings

        def sources(id: str) -> Iterator[Source | None]:
            yield from (each.source for each in map(from_settings, self.settings.environments) if each.id == id)
            yield from (each.source for each in self.agents_report.environments if each.id == id)
            yield from (each.source for each in self.known() if each.id == id)

        return KnownEnvironment.of(environment, next(filter(None, sources(environment.id)), Source.PROJECT))

    def id_of(self, word: str) -> str:
        """Return an environment's id. The agent may still report one that is gone."""
        return word if any(each.id == word for each in self.agents_report.environments) else self.resolve(word).id

    def inventory(self, known: KnownEnvironment) -> "Inventory":
        """Read an environment's present contents without running any of its code."""
        from cudacanary.inventory.inventory import take_inventory

        policy, environment = known.policy(self.settings), self.resolve(known.id)
        return take_inventory(environment, self.variables, self.host, run_scripts=False, policy=policy)

    def heading_for(self, known: KnownEnvironment) -> str:
        """Return the heading of an environment's table in the settings. The table may not exist yet."""
        headings = (key for key in self.settings.environment if known.name == key or str(as_path(key)) == known.id)
        return next(headings, known.id)

    def saver(self, known: KnownEnvironment) -> "StateSaver":
        from cudacanary.history.kept.saver import StateSaver
        from cudacanary.inventory.inventory import lock_of

        environment, project = self.resolve(known.id), known.policy(self.settings).project
        lock = lock_of(environment, project, self.variables, self.host)
        return StateSaver(environment, self.folders, self.host, self.settings.keep_bytes, lock)

    def tell_of_housekeeping(self) -> None:
        """Report which saved states were deleted, and which of the user's files were rescued."""
        from cudacanary.history.kept.untold import pass_on

        def tell(messages: list[Message]) -> bool:
            for message in messages:
                self.dialog.complain(message)
            return True

        pass_on(self.folders, tell)

    def with_kept(self, report: EnvironmentReport, *, measure: bool = False) -> EnvironmentReport:
        if not self.folders.kept.exists():
            return report
        from cudacanary.history.kept.index import read_indexes
        from cudacanary.history.kept.summary import kept_for

        return replace(report, kept=kept_for(report, read_indexes(self.folders), self.history, measure=measure))

    def _fallback_ids(self) -> Iterator[str]:
        yield from (known.id for known in (*self.discovery.ignored, *self.discovery.others))
        yield from self._from_history(self.history.environments)
