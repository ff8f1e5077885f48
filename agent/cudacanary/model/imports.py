"""What the import tests try, and what they have seen in one environment. History stores the record."""

from collections.abc import Iterable
from enum import StrEnum
from functools import cached_property
from typing import Literal, Self

from msgspec import Struct, field
from msgspec.structs import force_setattr, replace

from cudacanary.masking import masked
from cudacanary.messages import Message, say, verbatim
from cudacanary.model.snapshot import Snapshot, digest_of

TEST_KEY = "<test>"
OWN_TEST = say("your test")
"""What a test command is called where it names no script."""


def module_of(key: str) -> str:
    return key.partition(":")[0]


class Origin(StrEnum):
    """Why an import is tried."""

    SETTINGS = "settings"
    PROJECT = "project"
    ON_DEMAND = "on demand"
    """The project may never make it, as when it stands in a function."""
    PACKAGE = "package"
    PUBLIC_NAME = "public name"
    TEST = "test"
    """It is no import, but the test command from the settings."""


class Preparation(Struct, frozen=True, array_like=True):
    """One thing that a program does before an import, and that a test can do too."""

    action: Literal["set", "default", "prepend", "append"]
    """The first two are for a variable, and the others put a folder on sys.path."""
    subject: str
    value: str = ""


Setup = tuple[Preparation, ...]


class Import(Struct, frozen=True):
    """`import module`, or `from module import name`."""

    module: str
    name: str | None = None
    origin: Origin = Origin.PACKAGE
    file: str | None = None
    """The project's file that has it."""
    after: tuple[str, ...] = ()
    """The keys of the imports above it in that file."""
    setup: Setup = ()

    @property
    def key(self) -> str:
        """What it is stored under: 'module', or 'module:name'."""
        return f"{self.module}:{self.name}" if self.name else self.module

    @property
    def dotted(self) -> str:
        return f"{self.module}.{self.name}" if self.name else self.module

    @property
    def is_wanted(self) -> bool:
        """Whether the user needs it to work, even if it never has."""
        return self.origin in (Origin.SETTINGS, Origin.PROJECT, Origin.TEST)

    @property
    def has_names_to_try(self) -> bool:
        """Whether it is a whole module, whose lazy names can be tried after it."""
        return self.name is None and self.origin is not Origin.TEST

    def __str__(self) -> str:
        return f"from {self.module} import {self.name}" if self.name else f"import {self.module}"


class ImportFailure(Struct, frozen=True):
    error: str
    """The exception that started it in one line, or how Python ended."""
    modules: tuple[str, ...] = ()
    """The installed modules that the traceback passes through, the innermost first."""
    under_way: tuple[str, ...] = ()
    """Those of them whose own import had not finished."""
    missing: str | None = None
    """The module that was not found, or that lacked a name."""
    raised_in: str | None = None
    more: str = ""
    """The rest of what it said."""
    sought: tuple[str, ...] = ()
    """The top-level modules that it asked for before it failed by itself."""
    blamed: tuple[str, ...] = ()
    """The packages that it was put down to. While it stands, a later change is no new suspect."""
    reach_digest: str = ""
    """As the record's, but of the packages that this failure involves."""
    in_our_words: Message | None = None
    """What `error` is the English of, where that is a sentence of ours and not the program's own."""

    def __post_init__(self) -> None:
        force_setattr(self, "error", masked(self.error))
        force_setattr(self, "more", masked(self.more))

    @property
    def message(self) -> Message:
        return self.in_our_words or verbatim(self.error)


class LoadedFirst(Struct, frozen=True):
    """Another package's DLL, which a run of imports had in the place of the framework's own."""

    path: str
    key: str | None = None
    """The import that loaded it. None where one only put its folder into the search."""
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
    """What has worked before, and is not known to work in `state`."""
    sought: tuple[str, ...] = ()
    """Every top-level module that the imports asked for, installed or not."""
    reach_digest: str = ""
    """A digest of the packages that those modules lead to. The results hold for as long as it stays the same."""
    providers: dict[str, str] = field(default_factory=dict)
    """The package that last held each of those modules, which nothing else can tell once the module is gone."""
    excused: tuple[str, ...] = ()
    """The failures that are no errors."""
    accepted: tuple[str, ...] = ()
    """What the user has said may fail."""
    test: tuple[str, ...] = ()
    """The digest of the command that the results under TEST_KEY are of, whose arguments may be secret.

    An older record has the command's words.
    """
    loaded_first: dict[str, LoadedFirst] = field(default_factory=dict)
    """By the id of each order of imports that has had one."""

    @property
    def has_errors(self) -> bool:
        return any(key not in self.excused for key in self.failures)

    @property
    def all_that_worked(self) -> tuple[Baseline, ...]:
        return (*self.earlier, Baseline(self.state, self.working))

    @cached_property
    def last_working(self) -> dict[str, Snapshot]:
        """For each import that has worked, the last state in which it did."""
        return {key: each.state for each in self.all_that_worked for key in each.keys}

    def for_test(self, command: tuple[str, ...]) -> Self:
        """The record without what it knows of another test command."""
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
        """The record once the user has accepted a state. What works is kept only if it was tried in that state."""
        if state.frameworks and (state.wheels, state.conda) == (self.state.wheels, self.state.conda):
            return replace(self, earlier=(), accepted=tuple(self.failures), excused=tuple(self.failures))
        return ImportRecord(accepted=tuple(self.failures), test=self.test)
