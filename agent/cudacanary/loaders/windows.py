"""Replay Windows' loader, following Microsoft's "Dynamic-link library search order".

Unlike the real loader, the replay continues after a failure, so that it shows every fault. All names are lower case.
"""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator
from enum import Enum, auto
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from cudacanary.binaries.binary import cuda_of_cudnn, pe_version
from cudacanary.binaries.errors import BadBinary, ForeignBinary
from cudacanary.binaries.pe import PeFile, Symbol
from cudacanary.loaders.trace import (
    MSVC_RUNTIME,
    Attempt,
    Fault,
    FaultKind,
    Library,
    Lookup,
    Need,
    Place,
    Trace,
    damaged,
    missing,
    not_there,
    refusal,
    with_code,
)
from cudacanary.messages import Sentence, listing, say, verbatim
from cudacanary.model.finding import Step
from cudacanary.system.files.disk import Disk
from cudacanary.system.host import Host, Variables
from cudacanary.text import shorten

_API_SET = re.compile(r"(api|ext)-ms-.*")
# KnownDLLs, without those that only some editions list. A copy elsewhere can never replace one of these.
_KNOWN = re.compile(
    r"(advapi32|combase|comdlg32|gdi32|imagehlp|imm32|kernel32|kernelbase|msvcrt|normaliz|ntdll|ole32|oleaut32"
    r"|psapi|rpcrt4|sechost|setupapi|shcore|shell32|shlwapi|ucrtbase|user32|wldap32|ws2_32)\.dll"
)


class WindowsSystem:
    """Folder listings and open files for one diagnosis. Windows cannot replace the files until this is closed."""

    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._listings: dict[Path, dict[str, str]] = {}
        self._files: dict[Path, PeFile] = {}
        self._opened = contextlib.ExitStack()

    def close(self) -> None:
        self._opened.close()

    def find(self, folder: Path, name: str) -> Path | None:
        """Find a name in a folder ignoring case, even on a case-sensitive file system."""
        if folder not in self._listings:
            # Windows writes logs into its own folders all day, so only what may be code counts as a change.
            self._listings[folder] = {entry.name.lower(): entry.name for entry in self._disk.note_code_in(folder)}
        found = self._listings[folder].get(name.lower())
        return folder / found if found else None

    def open(self, path: Path) -> PeFile:
        """Open a PE file, or reuse it if it is already open. Raise OSError or BadBinary on failure."""
        if path not in self._files:
            self._disk.note(path)
            self._files[path] = self._opened.enter_context(contextlib.closing(PeFile(path)))
        return self._files[path]


class Search(Enum):
    STANDARD = auto()
    """LoadLibrary: the program's folder, the system's, then PATH."""
    ALTERED = auto()
    """LOAD_WITH_ALTERED_SEARCH_PATH: the same, with the DLL's folder in place of the program's."""
    SAFE = auto()
    """LOAD_LIBRARY_SEARCH_*: the DLL's folder, the program's, the added ones and System32. Never PATH."""


class _Module(Struct, eq=False):
    library: Library
    file: PeFile
    opaque: bool
    """Whether this is one of Windows' own DLLs, whose imports and exports are not checked."""


class _Load(Struct):
    step: Step
    places: list[Place]
    may_use_path: bool
    modules: list[_Module] = field(default_factory=list)
    lookups: list[Lookup] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    links: list[tuple[_Module, _Module, list[int]]] = field(default_factory=list)
    """Each importing module, the module that it imports from, and the import tables."""


class WindowsProcess:
    def __init__(
        self, system: WindowsSystem, host: Host, program: Path, machine: str | None, variables: Variables
    ) -> None:
        self.trace = Trace()
        self.variables = variables
        self.provided: set[str] = set()
        """Names that count as loaded although no file is known for them."""
        self._system, self._machine = system, machine
        self._modules: list[_Module] = []
        self._program = Place(program.parent, say("Python's folder"))
        windows = host.windows_folder(variables)
        self._system32, system16 = (system.find(windows, name) or windows / name for name in ("System32", "System"))
        self._windows = [Place(folder, say("a system folder")) for folder in (self._system32, system16, windows)]
        self._added: list[Place] = []
        # cmd tolerates quotes and spaces around an entry. The loader does not, nor does it expand %NAME%.
        self.path = [
            Place(Path(entry), verbatim("PATH"), "PATH", entry)
            for entry in host.entries(variables, "PATH")
            if '"' not in entry and entry == entry.strip() and Path(entry).is_absolute()
        ]

    def add_dll_directories(self, places: Iterable[Place]) -> None:
        self._added += places

    def load(
        self,
        name: str | Path,
        step: Step,
        search: Search = Search.STANDARD,
        *,
        caller: Library | None = None,
        need: Need = Need.REQUIRED,
    ) -> Library | None:
        """Replay loading a DLL. Return None if the real call would fail."""
        root, load = self._resolve(name, step, search, caller)
        for user, provider, tables in load.links:
            self._bind(user, provider, tables, load)
        self.trace.lookups += load.lookups
        if load.faults and need is Need.OPTIONAL:
            return None
        self._modules += load.modules
        self.trace.libraries += [module.library for module in load.modules]
        for fault in load.faults:
            self.trace.add_fault(replace(fault, certain=need is Need.REQUIRED))
        return root.library if root and not load.faults else None

    @contextlib.contextmanager
    def aside(self, *, sharing: bool = False) -> Iterator[Trace]:
        """Undo the block's loads when it ends. Each import names its DLL, so `sharing` has no effect."""
        before = self.trace, self._modules, self._added, self.path
        self.trace, self._modules, self._added, self.path = Trace(), [*self._modules], [*self._added], [*self.path]
        try:
            yield self.trace
        finally:
            self.trace, self._modules, self._added, self.path = before

    def file_of(self, library: Library) -> PeFile:
        """Open a library's file. Raise OSError or BadBinary on failure."""
        return self._system.open(library.path)

    def finds(self, name: str, caller: Library | None) -> bool:
        """Return whether LoadLibrary would find a file of that name, without loading or recording anything."""
        places = self._places(Search.STANDARD, None)
        return self.has(name) or any(self._system.find(place.folder, name) for place in places)

    def has(self, name: str) -> bool:
        return any(module.library.name == name for module in self._modules)

    def lacks_a_dll(self, path: Path, search: Search) -> bool:
        """Return whether loading `path` would fail with error 126, without loading or recording anything."""
        faults = self._resolve(path, Step.IMPORT, search, None)[1].faults
        return any(fault.kind is FaultKind.MISSING and not fault.suspects for fault in faults)

    def load_delay_imports(self, need: Callable[[str], Need]) -> None:
        """Load the delay-loaded DLLs. Windows loads each at the first call into it, which may never happen."""
        for module in self._modules:
            if module.opaque:
                continue
            with contextlib.suppress(BadBinary):
                for name in module.file.delay_imports:
                    self.load(name, Step.LATER, caller=module.library, need=need(name))

    def _places(self, search: Search, own_folder: Path | None) -> list[Place]:
        own = [Place(own_folder, say("beside the DLL that was asked for"))] if own_folder else []
        if search is Search.SAFE:
            # Microsoft leaves the order of the added folders unspecified. In practice the latest is first.
            return [*own, self._program, *reversed(self._added), self._windows[0]]
        return [*(own if search is Search.ALTERED and own else [self._program]), *self._windows, *self.path]

    def _resolve(
        self, name: str | Path, step: Step, search: Search, caller: Library | None
    ) -> tuple[_Module | None, _Load]:
        places = self._places(search, name.parent if isinstance(name, Path) else None)
        load = _Load(step, places, may_use_path=search is not Search.SAFE)
        root = self._find(name, caller, load)
        for module in load.modules:  # the list grows during the loop
            if module.opaque:
                continue
            try:
                for needed, tables in module.file.imports.items():
                    if provider := self._find(needed, module.library, load):
                        load.links.append((module, provider, tables))
            except BadBinary as error:
                load.faults.append(damaged(module.library, error, step, code=193))
        return root, load

    def _find(self, wanted: str | Path, needed_by: Library | None, load: _Load) -> _Module | None:
        name = wanted.name.lower() if isinstance(wanted, Path) else wanted.lower()
        if _API_SET.fullmatch(name) or _KNOWN.fullmatch(name) or name in self.provided:
            return None
        loaded = [module for module in (*self._modules, *load.modules) if module.library.name == name]
        places = load.places
        if isinstance(wanted, Path):
            loaded = [module for module in loaded if module.library.path.parent == wanted.parent]
            places = [Place(wanted.parent, say("its full path"))]
        attempts: list[Attempt] = []
        found = loaded[0] if loaded else self._search(name, places, needed_by, attempts, load)
        library, may_use_path = found.library if found else None, load.may_use_path and not isinstance(wanted, Path)
        load.lookups.append(Lookup(name, needed_by, load.step, tuple(attempts), library, may_use_path))
        return found

    def _search(
        self, name: str, places: list[Place], needed_by: Library | None, attempts: list[Attempt], load: _Load
    ) -> _Module | None:
        for place in places:
            if any(attempt.place.folder == place.folder for attempt in attempts):
                continue
            if not (path := self._system.find(place.folder, name)):
                attempts.append(Attempt(place.folder / name, place, not_there))
                continue
            library = Library(name, path, place, needed_by, load.step)
            try:
                load.modules.append(self._open(library))
            except (OSError, ForeignBinary) as error:
                attempts.append(Attempt(path, place, refusal(error)))
                continue
            except BadBinary as error:
                attempts.append(Attempt(path, place, error.about))
                load.faults.append(damaged(library, error, load.step, code=193))
                return None
            attempts.append(Attempt(path, place, None))
            return load.modules[-1]
        code = 126 if all(attempt.is_absent for attempt in attempts) else 193
        load.faults.append(missing(name, needed_by, attempts, load.step, code))
        return None

    def _open(self, library: Library) -> _Module:
        file = self._system.open(library.path)
        if file.machine != self._machine:
            if not file.machine:
                raise ForeignBinary(Sentence("{file} is built for another processor"), machine=file.machine)
            raise ForeignBinary(Sentence("{file} is {machine}"), machine=file.machine)
        # People copy CUDA's DLLs into System32 too.
        foreign = MSVC_RUNTIME.fullmatch(library.name) or library.name.startswith("cu")
        opaque = library.path.parent == self._system32 and (file.is_wines or not foreign)
        if not opaque:
            library.version, library.cuda = pe_version(file), cuda_of_cudnn(file)
            library.own_name, library.linker = file.own_name, file.linker
        return _Module(library, file, opaque)

    def _bind(self, user: _Module, provider: _Module, tables: list[int], load: _Load) -> None:
        if provider.opaque:
            return
        culprit = user
        try:
            symbols = list(user.file.symbols(tables))
            culprit = provider
            lacking = [_symbol_name(symbol) for symbol in symbols if not provider.file.address_of(symbol)]
        except BadBinary as error:
            load.faults.append(damaged(culprit.library, error, load.step, code=193))
            return
        if lacking:
            library, needed_by = provider.library, user.library
            lacks = Sentence("{user} needs {symbols}, which {file} lacks")
            evidence = with_code(lacks(user=needed_by.name, symbols=listing(lacking, 2), file=library.path), 127)
            fault = Fault(FaultKind.INCOMPATIBLE, library.name, evidence, load.step, (library, needed_by), needed_by)
            load.faults.append(replace(fault, symbols=tuple(lacking)))


def _symbol_name(symbol: Symbol) -> str:
    return f"ordinal {symbol}" if isinstance(symbol, int) else shorten(symbol.decode("latin-1"), 80)
