"""The imports that are tested, and the record of their results that the history stores for each environment."""

import re
from collections.abc import Iterable
from enum import StrEnum
from functools import cached_property
from typing import Literal, Self

from msgspec import Struct, field
from msgspec.structs import replace

from cudacanary.messages import Message, say
from cudacanary.model.failure import ImportFailure
from cudacanary.model.smoke import ProgramRecord
from cudacanary.model.snapshot import Snapshot, digest_of

TEST_KEY = "<test>"
OWN_TEST = say("your test")
"""The display name of a test command that names no script."""


def module_of(key: str) -> str:
    return key.partition(":")[0]


def is_use(key: str) -> bool:
    """Return whether a key stands for something that the project does with an import, such as 'PIL:.Image.LINEAR'."""
    return ":." in key


class Origin(StrEnum):
    """Why an import is tried."""

    SETTINGS = "settings"
    PROJECT = "project"
    ON_DEMAND = "on demand"
    """The project may never run this import, for example because it is inside a function."""
    PACKAGE = "package"
    PUBLIC_NAME = "public name"
    TEST = "test"
    """Not an import, but the test command from the settings."""


class Preparation(Struct, frozen=True, array_like=True):
    """A step that a program takes before an import, and that a test can repeat."""

    action: Literal["set", "default", "prepend", "append"]
    """"set" and "default" change a variable. "prepend" and "append" add a folder to sys.path."""
    subject: str
    value: str = ""


Setup = tuple[Preparation, ...]


class Import(Struct, frozen=True):
    """`import module`, or `from module import name`. A use is tested like one, with its path as `name`."""

    module: str
    name: str | None = None
    origin: Origin = Origin.PACKAGE
    file: str | None = None
    """The project file that contains the import."""
    after: tuple[str, ...] = ()
    """The keys of the imports above it in that file."""
    setup: Setup = ()
    place: Message | None = None
    """For a use, its file and line."""

    @property
    def key(self) -> str:
        """The key that its result is stored under: 'module', or 'module:name'."""
        return f"{self.module}:{self.name}" if self.name else self.module

    @property
    def dotted(self) -> str:
        if is_use(self.key):
            return self.module + re.split("[(<]", self.name or "")[0]
        return f"{self.module}.{self.name}" if self.name else self.module

    @property
    def is_wanted(self) -> bool:
        """Whether the user needs this import to work, even if it never has."""
        return self.origin in (Origin.SETTINGS, Origin.PROJECT, Origin.TEST) and not is_use(self.key)

    @property
    def has_names_to_try(self) -> bool:
        """Whether this imports a whole module, whose lazily loaded names can be tried afterwards."""
        return self.name is None and self.origin is not Origin.TEST

    def __str__(self) -> str:
        return f"from {self.module} import {self.name}" if self.name else f"import {self.module}"


class LoadedFirst(Struct, frozen=True):
    """Another package's DLL that a sequence of imports loaded instead of the framework's own."""

    path: str
    key: str | None = None
    """The import that loaded the DLL. None if an import only added its folder to the search path."""
    error: str | None = None
    """How the framework's import then failed."""


class Baseline(Struct, frozen=True):
    """Imports, and the last state in which they worked."""

    state: Snapshot
    keys: tuple[str, ...]


class ImportRecord(Struct, frozen=True, dict=True):
    state: Snapshot = field(default_factory=Snapshot)
    """The packages and variables of the latest run."""
    working: tuple[str, ...] = ()
    failures: dict[str, ImportFailure] = field(default_factory=dict)
    earlier: tuple[Baseline, ...] = ()
    """The imports that worked before, and are not known to work in `state`."""
    sought: tuple[str, ...] = ()
    """Every top-level module that the imports asked for, installed or not."""
    reach_digest: str = ""
    """A digest of the packages that those modules depend on. The results are valid while it stays the same."""
    providers: dict[str, str] = field(default_factory=dict)
    """The package that last provided each of those modules, which cannot be looked up once a module is gone."""
    excused: tuple[str, ...] = ()
    """The failures that do not count as errors."""
    accepted: tuple[str, ...] = ()
    """The imports whose failure the user has accepted."""
    test: tuple[str, ...] = ()
    """The digest of the command that gave the results under TEST_KEY, because its arguments may be secret.

    An older record holds the command itself.
    """
    loaded_first: dict[str, LoadedFirst] = field(default_factory=dict)
    """Keyed by the id of each import order in which such a DLL was seen."""
    unsure: tuple[str, ...] = ()
    """The uses that cannot be judged in `state`, or that fail and are not known to have worked."""
    hints: dict[str, str] = field(default_factory=dict)
    """For each deprecated use, the new name that its release gave."""
    programs: dict[str, ProgramRecord] = field(default_factory=dict)
    """The smoke runs, each by the digest of its command, because its arguments may be secret."""

    @property
    def has_errors(self) -> bool:
        return any(key not in self.excused for key in self.failures)

    @property
    def working_baselines(self) -> tuple[Baseline, ...]:
        return (*self.earlier, Baseline(self.state, self.working))

    @cached_property
    def last_working(self) -> dict[str, Snapshot]:
        """For each import that has worked, the last state in which it did."""
        return {key: each.state for each in self.working_baselines for key in each.keys}

    def for_test(self, command: tuple[str, ...]) -> Self:
        """Return the record without the results of any other test command."""
        digest = (digest_of(command),) if command else ()
        if self.test in (digest, command):
            return replace(self, test=digest)

        def others(keys: Iterable[str]) -> tuple[str, ...]:
            return tuple(key for key in keys if key != TEST_KEY)

        return replace(
            self,
            working=others(self.working),
            failures={key: self.failures[key] for key in others(self.failures)},
            earlier=tuple(Baseline(each.state, others(each.keys)) for each in self.earlier),
            accepted=others(self.accepted),
            test=digest,
        )

    def accepting(self, state: Snapshot) -> "ImportRecord":
        """Return the record after the user accepts a state. Working imports are kept only if tried in that state."""
        programs, failing = {key: each.accepting(state) for key, each in self.programs.items()}, tuple(self.failures)
        if state.frameworks and (state.wheels, state.conda) == (self.state.wheels, self.state.conda):
            return replace(self, earlier=(), accepted=failing, excused=failing, programs=programs)
        return ImportRecord(accepted=failing, test=self.test, programs=programs)
