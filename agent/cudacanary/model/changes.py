"""List the changes between two snapshots."""

from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.messages import Message, say
from cudacanary.model.culprits import DRIVER, Ecosystem, PackageRef
from cudacanary.model.finding import Finding
from cudacanary.model.snapshot import LibrarySnapshot, Snapshot, Toolchain

_BYTES = " bytes"


class ChangeKind(StrEnum):
    PYTHON = "python"
    DRIVER = "driver"
    GPU = "gpu"
    VARIABLE = "variable"
    PACKAGE = "package"
    LIBRARY = "library"
    """A file that changed although no package did."""
    COMPILER = "compiler"


class Change(Struct, frozen=True):
    what: str
    before: str | None
    after: str | None
    kind: ChangeKind | None = None
    """None for a change read from the public JSON, which omits the kind."""

    @property
    def subject(self) -> str | Message:
        return say("NVIDIA driver") if self.kind is ChangeKind.DRIVER else self.what

    @property
    def message(self) -> Message:
        if self.before is None:
            return say("{what} {after} added", what=self.subject, after=self.after)
        if self.after is None:
            return say("{what} {before} removed", what=self.subject, before=self.before)
        if self.before.endswith(_BYTES):
            return say("{what} was replaced by another file", what=self.subject)
        return say("{what} from {before} to {after}", what=self.subject, before=self.before, after=self.after)

    def __str__(self) -> str:
        return str(self.message)


def changes_between(before: Snapshot, after: Snapshot, findings: Sequence[Finding] = ()) -> tuple[Change, ...]:
    """Return every difference, the most relevant first.

    Culprits and what they broke come first, then direct dependencies, then other changes, removals and additions.
    """
    packages = package_changes(before, after)
    old_gpus, new_gpus = (", ".join(state.gpus) or None for state in (before, after))
    changes = [
        *_differences(ChangeKind.PYTHON, {"Python": before.python}, {"Python": after.python}),
        *_differences(ChangeKind.DRIVER, {DRIVER: before.driver}, {DRIVER: after.driver}),
        *_differences(ChangeKind.GPU, {"GPU": old_gpus}, {"GPU": new_gpus}),
        *_differences(ChangeKind.VARIABLE, before.variables, after.variables),
        *packages,
        *_library_changes(before, after, {change.what for change in packages}),
        *_compiler_changes(before.toolchain, after.toolchain),
    ]
    alarms = [finding for finding in findings if finding.is_alarm]
    named = [culprit.name for finding in alarms for culprit in finding.culprits]
    named += [victim for finding in alarms for victim in finding.victims]

    def rank(change: Change) -> tuple[int, bool, bool, bool]:
        place = named.index(change.what) if change.what in named else len(named)
        is_package = change.kind is ChangeKind.PACKAGE
        is_indirect = is_package and change.what not in (*before.direct, *after.direct)
        return place, is_indirect, is_package and change.before is None, is_package and change.after is None

    return tuple(sorted(changes, key=rank))


def _compiler_changes(before: Toolchain | None, after: Toolchain | None) -> Iterator[Change]:
    if before and after:
        old, new = ({"nvcc": each.nvcc, "gcc": each.gcc} for each in (before, after))
        yield from _differences(ChangeKind.COMPILER, old, new)


def package_changes(before: Snapshot, after: Snapshot) -> list[Change]:
    return [change for _, change in _package_changes(before, after)]


def moved_packages(before: Snapshot, after: Snapshot) -> list[PackageRef]:
    """Return the packages that differ, with their versions in `after`. A removed package has no version."""
    refs = (PackageRef(change.what, None, ecosystem) for ecosystem, change in _package_changes(before, after))
    return [replace(ref, version=after.version_of(ref)) for ref in refs]


def _package_changes(before: Snapshot, after: Snapshot) -> Iterator[tuple[Ecosystem, Change]]:
    for ecosystem in Ecosystem:
        for change in _differences(ChangeKind.PACKAGE, before.releases(ecosystem), after.releases(ecosystem)):
            yield ecosystem, change


def _differences(
    kind: ChangeKind, before: Mapping[str, str | None], after: Mapping[str, str | None]
) -> Iterator[Change]:
    for name in sorted(before.keys() | after.keys()):
        if before.get(name) != after.get(name):
            yield Change(name, before.get(name), after.get(name), kind)


def _library_changes(before: Snapshot, after: Snapshot, moved: set[str]) -> Iterator[Change]:
    """Yield the library changes that no package change explains. Skip a missing library: it is a finding already,
    and hides other libraries.
    """
    for name, old in before.libraries.items():
        new = after.libraries.get(name)
        if not new or {old.owner, new.owner} & moved:
            continue
        for was, now in zip(_aspects(old), _aspects(new), strict=True):
            if was and now and was != now:
                yield Change(name, was, now, ChangeKind.LIBRARY)
                break


def _aspects(library: LibrarySnapshot) -> tuple[str | None, ...]:
    return library.version, library.path, f"{library.size:,}{_BYTES}"
