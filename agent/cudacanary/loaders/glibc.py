"""Replay glibc's loader to find which file each name resolves to, in a process with given variables.

Unlike the real loader, the replay continues after a failure, so that it shows every fault.
"""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from cudacanary.binaries.binary import elf_version
from cudacanary.binaries.elf import ElfFile
from cudacanary.binaries.errors import BadBinary, ForeignBinary, Truncated
from cudacanary.loaders.glibc_symbols import Linked, link_faults
from cudacanary.loaders.glibc_system import GlibcSystem
from cudacanary.loaders.trace import (
    DRIVER_LIBRARIES,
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
    refusal,
)
from cudacanary.messages import Sentence, say, verbatim
from cudacanary.model.finding import Step
from cudacanary.system.host import Variables
from cudacanary.text import numbers_in

_BAZEL = re.compile(r"_solib_|\.runfiles/")
_TOKEN = re.compile(r"\$(?:\{(ORIGIN|LIB|PLATFORM)\}|(ORIGIN|LIB|PLATFORM)(?![A-Za-z0-9_]))")


class _Object(Linked, eq=False):
    origin: Path
    names: set[str]
    parent: "_Object | None"
    """The object whose DT_NEEDED brought this one in, and whose RPATH it inherits."""
    places: list[Place] | None = None


class _Load(Struct):
    """One start-up or dlopen."""

    step: Step
    faults: list[Fault] = field(default_factory=list)
    crashes: list[Fault] = field(default_factory=list)
    """The faults that end the process even where the caller ignores errors."""


class GlibcProcess:
    def __init__(self, system: GlibcSystem, executable: Path, variables: Variables) -> None:
        """Replay the start of a process. Raise OSError or BadBinary if the executable cannot be read."""
        self.trace = Trace()
        self.variables = variables
        self._system = system
        path = Path(os.path.realpath(executable))
        file = system.open(path, None)
        program = Library(path.name, path, Place(path.parent, say("the program")), None, Step.IMPORT)
        self._main = _Object(program, file, {}, path.parent, set(), None)
        self._objects = [self._main]
        self._library_path = [
            Place(folder, verbatim("LD_LIBRARY_PATH"), "LD_LIBRARY_PATH", entry)
            for entry in re.split("[:;]", variables.get("LD_LIBRARY_PATH", ""))
            if (folder := self._expand(entry, self._main)).is_absolute()
        ]
        load = _Load(Step.IMPORT)
        self._global = self._with_dependencies([self._main, *self._preloads(load)], load)
        # At start-up functions are bound on first use, so only the versions are checked.
        load.faults += link_faults(self._global, None, load.step)
        self._keep(self._objects, load.faults)

    def dlopen(
        self,
        name: str | Path,
        step: Step,
        *,
        caller: Library | None = None,
        need: Need = Need.REQUIRED,
        share: bool = False,
        named_by: Place | None = None,
    ) -> Library | None:
        """Replay dlopen with RTLD_NOW, plus RTLD_GLOBAL if `share`. Return None if the real call would fail."""
        count, load = len(self._objects), _Load(step)
        root = self._find(os.fspath(name), self._object_of(caller), load, inherit=False, named_by=named_by)
        group = self._with_dependencies([root], load) if root else []
        new = self._objects[count:]
        load.faults += link_faults(new, list(dict.fromkeys([*self._global, *group])), step, self._system.is_sealed)
        load.faults += self._stack_faults(new, step)
        if load.faults and need is Need.OPTIONAL:
            del self._objects[count:]
            self._keep([], load.crashes)
            return None
        if share:
            self._global += [member for member in group if member not in self._global]
        self._keep(new, [replace(f, certain=need is Need.REQUIRED or f in load.crashes) for f in load.faults])
        return root.library if root and not load.faults else None

    @contextlib.contextmanager
    def aside(self, *, sharing: bool = False) -> Iterator[Trace]:
        """Undo the block's loads when it ends. With `sharing`, they see the symbols of everything already loaded."""
        before = self.trace, self._objects, self._global
        self.trace, self._objects = Trace(), list(self._objects)
        self._global = list(self._objects if sharing else self._global)
        try:
            yield self.trace
        finally:
            self.trace, self._objects, self._global = before

    def file_of(self, library: Library) -> ElfFile:
        """Open a library's file. Raise OSError or BadBinary on failure."""
        return self._system.open(library.path, self._main.file.machine)

    def finds(self, name: str, caller: Library | None) -> bool:
        """Return whether the caller's search would find a file of that name, without loading or recording anything."""
        candidates = self._candidates(name, self._object_of(caller))
        return self.has(name) or any(os.path.exists(path) for path, _ in candidates)

    def has(self, name: str) -> bool:
        return any(name in known.names for known in self._objects)

    def version_of(self, path: Path) -> str | None:
        try:
            return elf_version(self._system.open(path, self._main.file.machine))
        except (OSError, BadBinary):
            return None

    def _object_of(self, caller: Library | None) -> _Object:
        return next((known for known in self._objects if known.library is caller), self._main)

    def _stack_faults(self, objects: list[_Object], step: Step) -> Iterator[Fault]:
        """Yield a fault for each library that needs an executable stack, which dlopen refuses from glibc 2.41."""
        libraries = [known.library for known in objects if known.file.wants_executable_stack]
        libc = next((known.file for known in self._objects if "libc.so.6" in known.names), None) if libraries else None
        if not libc or "glibc.rtld.execstack=2" in self.variables.get("GLIBC_TUNABLES", ""):
            return
        refuses = any(numbers_in(name.removeprefix("GLIBC_")) >= (2, 41) for name in libc.versions.values())
        if not refuses or any(known.file.wants_executable_stack for known in self._global):
            return
        for library in libraries:
            evidence = say("{file} asks for an executable stack, which glibc 2.41 and later refuse", file=library.path)
            yield Fault(FaultKind.EXECUTABLE_STACK, library.name, evidence, step, (library,), library.needed_by)

    def _keep(self, objects: list[_Object], faults: list[Fault]) -> None:
        self.trace.libraries += [kept.library for kept in objects]
        for fault in faults:
            self.trace.add_fault(fault)

    def _preloads(self, load: _Load) -> list[_Object]:
        """Load the preloaded libraries. The loader skips a bad one with a message, unless mapping it is fatal."""
        from_variable = re.findall(r"[^ :]+", self.variables.get("LD_PRELOAD", ""))
        found = []
        for names, rule, variable in (
            (from_variable, "LD_PRELOAD", "LD_PRELOAD"),
            (self._system.preloads, "/etc/ld.so.preload", None),
        ):
            for name in names:
                attempt = _Load(load.step)
                place = Place(Path(name).parent, verbatim(rule), variable, name)
                found.append(self._find(name, self._main, attempt, named_by=place))
                load.faults += attempt.crashes
        return [preloaded for preloaded in found if preloaded]

    def _with_dependencies(self, roots: list[_Object], load: _Load) -> list[_Object]:
        """Load dependencies breadth first. The order decides whose search path finds a library that several need."""
        group = list(dict.fromkeys(roots))
        for member in group:
            for name in member.file.needed:
                if name not in member.dependencies:
                    member.dependencies[name] = self._find(name, member, load)
                dependency = member.dependencies[name]
                if isinstance(dependency, _Object) and dependency not in group:
                    group.append(dependency)
        return group

    def _find(
        self, name: str, requester: _Object, load: _Load, inherit: bool = True, named_by: Place | None = None
    ) -> _Object | None:
        needed_by = None if requester is self._main and not inherit else requester.library
        short_name = os.path.basename(name)
        attempts: list[Attempt] = []
        found = next((known for known in self._objects if name in known.names), None)
        fault = None
        candidates = iter(()) if found else self._candidates(name, requester)
        for path, place in candidates:
            library = Library(short_name, path, named_by or place, needed_by, load.step)
            try:
                file = self._system.open(path, self._main.file.machine)
                if not file.is_dynamic:
                    raise BadBinary(Sentence("{file} is not a shared library"))
            except (OSError, ForeignBinary) as error:
                attempts.append(Attempt(path, library.place, refusal(error)))
                continue
            except BadBinary as error:
                attempts.append(Attempt(path, library.place, error.about))
                fault = damaged(library, error, load.step)
                if isinstance(error, Truncated):
                    load.crashes.append(fault)
                break
            attempts.append(Attempt(path, library.place, None))
            found = self._register(library, file, requester if inherit else None)
            found.names.add(name)
            break
        chosen = found.library if found else None
        self.trace.lookups.append(Lookup(short_name, needed_by, load.step, tuple(attempts), chosen))
        if not found and (fault or name not in DRIVER_LIBRARIES):
            load.faults.append(fault or missing(short_name, needed_by, attempts, load.step))
        return found

    def _register(self, library: Library, file: ElfFile, parent: _Object | None) -> _Object:
        for known in self._objects:
            if known.file.identity == file.identity:  # one file under another name
                return known
        library.version = elf_version(file)
        names = {file.soname} if file.soname else set()
        self._objects.append(_Object(library, file, {}, library.path.parent, names, parent))
        return self._objects[-1]

    def _candidates(self, name: str, requester: _Object) -> Iterator[tuple[Path, Place]]:
        if "/" in name:
            if (path := self._expand(name, requester)).is_absolute():
                yield path, Place(path.parent, say("its full path"))
            return
        yield from self._in_places(name, self._search_path(requester))
        defaults = self._system.default_folders
        for path in self._system.cached(name):
            if not (requester.file.skips_default_folders and any(map(path.is_relative_to, defaults))):
                yield path, Place(path.parent, verbatim("ld.so.cache"), is_ld_cache=True)
        if not requester.file.skips_default_folders:
            yield from self._in_places(name, [Place(folder, say("a default folder")) for folder in defaults])

    def _in_places(self, name: str, places: list[Place]) -> Iterator[tuple[Path, Place]]:
        tried = set()
        for place in places:
            for folder in self._system.searched_in(place.folder):
                if folder not in tried:
                    tried.add(folder)
                    yield folder / name, place

    def _search_path(self, requester: _Object) -> list[Place]:
        """Return the folders to search. RPATH is inherited and beats LD_LIBRARY_PATH. RUNPATH does neither."""
        if requester.file.runpath is not None:  # RUNPATH turns RPATH off
            return self._library_path + self._places(requester, "RUNPATH", requester.file.runpath)
        chain = [requester]
        while parent := chain[-1].parent:
            chain.append(parent)
        places = []
        for owner in dict.fromkeys([*chain, self._main]):
            if owner.file.rpath and owner.file.runpath is None:
                places += self._places(owner, "RPATH", owner.file.rpath)
        return places + self._library_path

    def _places(self, owner: _Object, tag: str, entries: str) -> list[Place]:
        if owner.places is None:
            # Bazel leaves hundreds of entries that lead into its own build tree.
            kept = (entry for entry in dict.fromkeys(entries.split(":")) if not self._is_leftover(entry, owner))
            folders = (self._expand(entry, owner) for entry in kept)
            rule = say("{tag} of {library}", tag=tag, library=owner.library.name)
            owner.places = [Place(folder, rule) for folder in folders if folder.is_absolute()]
        return owner.places

    def _is_leftover(self, entry: str, owner: _Object) -> bool:
        return bool(_BAZEL.search(entry)) and not os.path.isdir(entry.replace("$ORIGIN", str(owner.origin)))

    def _expand(self, entry: str, owner: _Object) -> Path:
        values = {"ORIGIN": str(owner.origin), "LIB": self._system.lib, "PLATFORM": self._system.host.machine}
        return Path(_TOKEN.sub(lambda match: values[match[1] or match[2]], entry))
