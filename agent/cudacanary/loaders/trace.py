"""What a replay of a loader found: the same shape on every system."""

import re
from collections.abc import Callable, Sequence
from enum import Enum, auto
from pathlib import Path

from msgspec import Struct, field

from cudacanary.binaries.errors import BadBinary, ForeignBinary
from cudacanary.messages import Message, say
from cudacanary.model.finding import Step


class Place(Struct, frozen=True):
    """A folder that is searched, and the rule that puts it in the search."""

    folder: Path
    rule: Message
    variable: str | None = None
    entry: str | None = None
    """The text in that variable."""
    is_ld_cache: bool = False


class Attempt(Struct, frozen=True):
    path: Path
    place: Place
    refusal: Callable[[object], Message] | None
    """Why the loader did not take it, given what to call the file. None for the winner."""

    @property
    def is_absent(self) -> bool:
        return self.refusal is not_there


class Library(Struct, eq=False):
    """A file that the loader chose, whether or not it then loads."""

    name: str
    path: Path
    place: Place
    needed_by: "Library | None"
    step: Step
    version: str | None = None
    cuda: str | None = None
    """The CUDA that it says it was built for."""
    own_name: str | None = None
    """What a DLL calls itself."""
    linker: tuple[int, ...] = ()
    """The version of the toolset that linked a DLL."""


class Lookup(Struct, frozen=True):
    name: str
    needed_by: Library | None
    step: Step
    attempts: tuple[Attempt, ...]
    """Empty where a library that was already loaded answers to the name."""
    library: Library | None
    may_use_path: bool = False
    """Whether Windows' loader would find it through PATH, whatever PATH holds now."""


class Need(Enum):
    """What becomes of the framework when a library that it loads by name fails to load."""

    REQUIRED = auto()
    LIKELY = auto()
    """Some uses fail."""
    OPTIONAL = auto()


class FaultKind(Enum):
    MISSING = auto()
    DAMAGED = auto()
    INCOMPATIBLE = auto()
    OTHER_CUDA = auto()
    EXECUTABLE_STACK = auto()


class Fault(Struct, frozen=True):
    """One symptom. The checks decide its cause."""

    kind: FaultKind
    name: str
    """The library that is missing or most suspect."""
    evidence: Message
    step: Step
    suspects: tuple[Library, ...] = ()
    """The files that may be at fault, the likeliest first."""
    needed_by: Library | None = None
    certain: bool = True
    versions: tuple[str, str] | None = None
    """Needed and found, where the fault is a matter of version."""
    symbols: tuple[str, ...] = ()
    """The symbols that are lacking."""
    symbol_versions: tuple[str, ...] = ()
    """The symbol versions that are lacking, such as GLIBC_2.38."""


DRIVER_LIBRARIES = ("libcuda.so.1", "libcuda.so", "libnvidia-ml.so.1")
"""The driver's own answer rules, so the replay takes these and their symbols on trust."""
MSVC_RUNTIME = re.compile(r"(msvcp|msvcr|vcruntime|concrt|vcomp|vcamp|vccorlib)(1\d)0(_\w+)?\.dll")


def not_there(file: object) -> Message:
    return say("{file} is not there", file=file)


def missing(
    name: str, needed_by: Library | None, attempts: Sequence[Attempt], step: Step, code: int | None = None
) -> Fault:
    """The fault for a search that ended without a library. `code` is Windows' error for it."""
    evidence = say(
        "{user} needs {name}, which the loader cannot find", user=needed_by.name if needed_by else "Python", name=name
    )
    if code:
        evidence = say("{evidence} (error {code})", evidence=evidence, code=code)
    suspects = []
    for attempt in attempts:
        if attempt.refusal and not attempt.is_absent:
            evidence = say("{evidence}; {refusal}", evidence=evidence, refusal=attempt.refusal(attempt.path))
            suspects.append(Library(name, attempt.path, attempt.place, needed_by, step))
    return Fault(FaultKind.MISSING, name, evidence, step, tuple(suspects), needed_by)


def damaged(library: Library, error: BadBinary, step: Step, code: int | None = None) -> Fault:
    """The fault for a file that the loader chose and cannot read. `code` is Windows' error for it."""
    evidence = error.about(library.path)
    if code:
        evidence = say("{evidence} (error {code})", evidence=evidence, code=code)
    return Fault(FaultKind.DAMAGED, library.name, evidence, step, (library,), library.needed_by)


def refusal(error: OSError | ForeignBinary) -> Callable[[object], Message]:
    """Why the loader passes a file over and searches on."""
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return not_there
    if isinstance(error, ForeignBinary):
        return error.about
    return lambda file: say("{file} cannot be opened: {reason}", file=file, reason=error.strerror)


class Trace(Struct):
    libraries: list[Library] = field(default_factory=list)
    lookups: list[Lookup] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    prelude: str | None = None
    """A line of Python that a program has to run first, or the framework does not find its libraries."""

    @property
    def fails(self) -> bool:
        """Whether any fault is certain."""
        return any(fault.certain for fault in self.faults)

    @property
    def fails_at_import(self) -> bool:
        return any(fault.certain and fault.step is Step.IMPORT for fault in self.faults)

    @property
    def files(self) -> list[Library]:
        """What was loaded, and then what is under suspicion. One file can be both."""
        return [*self.libraries, *(suspect for fault in self.faults for suspect in fault.suspects)]

    def loaded(self, *prefixes: str) -> Library | None:
        return next((library for library in self.libraries if library.name.startswith(prefixes)), None)

    def add_fault(self, fault: Fault) -> None:
        """A symptom counts once, at the first step that meets it."""
        if not any((known.kind, known.name) == (fault.kind, fault.name) for known in self.faults):
            self.faults.append(fault)
