"""The result of replaying a loader, in the same form on every system."""

import re
from collections.abc import Callable, Sequence
from enum import Enum, auto
from pathlib import Path

from msgspec import Struct, field

from cudacanary.binaries.errors import BadBinary, ForeignBinary
from cudacanary.messages import Message, say
from cudacanary.model.finding import Step

DRIVER_LIBRARIES = ("libcuda.so.1", "libcuda.so", "libnvidia-ml.so.1")
"""The driver is queried directly, so the replay assumes that these libraries and their symbols are present."""
MSVC_RUNTIME = re.compile(r"(msvcp|msvcr|vcruntime|concrt|vcomp|vcamp|vccorlib)(1\d)0(_\w+)?\.dll")


class Place(Struct, frozen=True):
    """A folder that is searched, and the rule that puts it in the search."""

    folder: Path
    rule: Message
    variable: str | None = None
    entry: str | None = None
    """The folder's entry in that variable, as written."""
    is_ld_cache: bool = False


class Attempt(Struct, frozen=True):
    path: Path
    place: Place
    refusal: Callable[[object], Message] | None
    """Given a name for the file, says why the loader rejected it. None for the file that the loader chose."""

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
    """The CUDA version that the file says it was built for."""
    own_name: str | None = None
    """A DLL's internal name."""
    linker: tuple[int, ...] = ()
    """The version of the toolset that linked a DLL."""


class Lookup(Struct, frozen=True):
    name: str
    needed_by: Library | None
    step: Step
    attempts: tuple[Attempt, ...]
    """Empty if a library of that name was already loaded."""
    library: Library | None
    may_use_path: bool = False
    """Whether Windows' loader would search PATH for the name, whatever PATH holds now."""


class Need(Enum):
    """How much the framework depends on a library that it loads by name."""

    REQUIRED = auto()
    LIKELY = auto()
    """Some uses of the framework fail without the library."""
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
    """The needed and the found version, for a version mismatch."""
    symbols: tuple[str, ...] = ()
    """The missing symbols."""
    symbol_versions: tuple[str, ...] = ()
    """The missing symbol versions, such as GLIBC_2.38."""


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
        """The loaded libraries, then the faults' suspects. A file can be in both."""
        return [*self.libraries, *(suspect for fault in self.faults for suspect in fault.suspects)]

    def loaded(self, *prefixes: str) -> Library | None:
        return next((library for library in self.libraries if library.name.startswith(prefixes)), None)

    def add_fault(self, fault: Fault) -> None:
        """Record a fault, unless an earlier step already met the same one."""
        if not any((known.kind, known.name) == (fault.kind, fault.name) for known in self.faults):
            self.faults.append(fault)


def not_there(file: object) -> Message:
    return say("{file} is not there", file=file)


def missing(
    name: str, needed_by: Library | None, attempts: Sequence[Attempt], step: Step, code: int | None = None
) -> Fault:
    """Return the fault for a search that found no library. `code` is the Windows error code."""
    user = needed_by.name if needed_by else "Python"
    evidence = with_code(say("{user} needs {name}, which the loader cannot find", user=user, name=name), code)
    suspects = []
    for attempt in attempts:
        if attempt.refusal and not attempt.is_absent:
            evidence = say("{evidence}; {refusal}", evidence=evidence, refusal=attempt.refusal(attempt.path))
            suspects.append(Library(name, attempt.path, attempt.place, needed_by, step))
    return Fault(FaultKind.MISSING, name, evidence, step, tuple(suspects), needed_by)


def damaged(library: Library, error: BadBinary, step: Step, code: int | None = None) -> Fault:
    """Return the fault for a file that the loader chose but cannot read. `code` is the Windows error code."""
    evidence = with_code(error.about(library.path), code)
    return Fault(FaultKind.DAMAGED, library.name, evidence, step, (library,), library.needed_by)


def with_code(evidence: Message, code: int | None) -> Message:
    return say("{evidence} (error {code})", evidence=evidence, code=code) if code else evidence


def refusal(error: OSError | ForeignBinary) -> Callable[[object], Message]:
    """Return the reason why the loader skips a file and searches on, in the form of `Attempt.refusal`."""
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return not_there
    if isinstance(error, ForeignBinary):
        return error.about
    return lambda file: say("{file} cannot be opened: {reason}", file=file, reason=error.strerror)
