"""What differs between two snapshots."""

from collections.abc import Iterator, Mapping, Sequence

from cudacanary.model.report import Change, Finding
from cudacanary.model.snapshot import LibrarySnapshot, Snapshot


def changes_between(before: Snapshot, after: Snapshot, findings: Sequence[Finding] = ()) -> tuple[Change, ...]:
    """Those that the findings blame come first."""
    packages = package_changes(before, after)
    changes = [
        *_differences({"Python": before.python}, {"Python": after.python}),
        *_differences({"NVIDIA driver": before.driver}, {"NVIDIA driver": after.driver}),
        *_differences({"GPU": ", ".join(before.gpus) or None}, {"GPU": ", ".join(after.gpus) or None}),
        *_differences(before.variables, after.variables),
        *packages,
        *_library_changes(before, after, {change.what for change in packages}),
    ]
    blamed = {word for finding in findings for culprit in finding.culprits for word in culprit.split()[:1]}
    return tuple(sorted(changes, key=lambda change: change.what not in blamed))


def package_changes(before: Snapshot, after: Snapshot) -> list[Change]:
    return [*_differences(before.wheels, after.wheels), *_conda_changes(before, after)]


def _differences(before: Mapping[str, str | None], after: Mapping[str, str | None]) -> Iterator[Change]:
    for name in sorted(before.keys() | after.keys()):
        if before.get(name) != after.get(name):
            yield Change(name, before.get(name), after.get(name))


def _conda_changes(before: Snapshot, after: Snapshot) -> Iterator[Change]:
    old, new = ({name: f"{p.version} {p.build}" for name, p in state.conda.items()} for state in (before, after))
    return _differences(old, new)


def _library_changes(before: Snapshot, after: Snapshot, moved_packages: set[str]) -> Iterator[Change]:
    """Only those that no package change accounts for. One that is gone is a finding, and hides others."""
    for name, old in before.libraries.items():
        new = after.libraries.get(name)
        if new and not {old.owner, new.owner} & moved_packages:
            described = (_aspects(old), _aspects(new))
            if differing := [pair for pair in zip(*described, strict=True) if pair[0] != pair[1] and all(pair)]:
                yield Change(name, *differing[0])


def _aspects(library: LibrarySnapshot) -> tuple[str | None, ...]:
    return library.version, library.path, f"{library.size:,} bytes"
