"""Find the files that differ between two states, tell user edits from installer changes, and replace the files."""

import contextlib
import filecmp
import hashlib
import itertools
import os
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.history.kept.manifest import (
    Form,
    KeptFile,
    Manifest,
    Owner,
    PackageKey,
    bytecode_of,
    sha256_of,
    source_of_bytecode,
)
from cudacanary.history.kept.pool import Pool
from cudacanary.system.files.disk import BINARY_NAME

_ASIDE, _STAGE = ".cudacanary-saved", ".cudacanary-undo"
Edits = dict[Owner, list[str]]
"""The paths of edited files, by package. An edit is part of a state, and does not count as damage."""


class Swap(Struct, frozen=True, array_like=True):
    """A path that differs between two states, with the file to remove (`going`) and the one to restore (`coming`)."""

    path: str
    package: PackageKey
    going: KeptFile | None
    coming: KeptFile | None

    @property
    def is_bytecode(self) -> bool:
        return source_of_bytecode(self.path) is not None

    def reversed(self) -> "Swap":
        return Swap(self.path, self.package, self.coming, self.going)


def swaps_between(present: Manifest, target: Manifest) -> list[Swap]:
    """Return a `Swap` for each path that differs. Bytecode is included only if its source differs."""

    def differs(path: str) -> bool:
        going, coming = present.files.get(path), target.files.get(path)
        return (going and going.name) != (coming and coming.name)

    def has_moved(owner: Owner) -> bool:
        releases = [state.packages[owner.key].release for state in (present, target) if owner.key in state.packages]
        return releases != [owner.release] * 2

    # The last owner wins a shared file, so owners in the target whose release has changed come last.
    in_order = (owner for state in (present, target) for owner in sorted(state.owners, key=has_moved))
    owners = {path: owner.key for owner in in_order for path in owner.paths}
    return [
        Swap(path, package, present.files.get(path), target.files.get(path))
        for path, package in owners.items()
        if differs(source_of_bytecode(path) or path)
    ]


def locked_folder(swaps: Iterable[Swap], prefix: Path) -> str | None:
    """Return a folder that must be written to but is read-only, if there is one."""
    folders = {"", *(os.path.dirname(swap.path) for swap in swaps if not swap.is_bytecode)}
    existing = {next(p for p in (prefix / folder, *(prefix / folder).parents) if p.exists()) for folder in folders}
    return next((str(folder) for folder in sorted(existing) if not os.access(folder, os.W_OK)), None)


class Exchange:
    """Applies `Swap` objects to one environment. Applying them twice is harmless. Methods raise OSError.

    New files are staged inside the environment before any old file is removed, and old files stay in the staging folder
    until the end. The change and its rollback are thus only renames, which need no space and no hard links.
    """

    def __init__(self, prefix: Path, pool: Pool, sites: Collection[str]) -> None:
        self._prefix, self._pool, self._sites = prefix, pool, sites
        self._stage = prefix / _STAGE
        self.set_aside: dict[str, str] = {}
        """The unowned files and links that were in the way and were renamed, as {old path: new path}."""

    def carry_out(self, swaps: Sequence[Swap]) -> None:
        """Remove all the old files first, since a file may replace a folder, and then put the new ones in place."""
        going = {swap.path: swap.going for swap in swaps if swap.going and not swap.is_bytecode}
        coming = {swap.path: swap.coming for swap in swaps if swap.coming and not swap.is_bytecode}
        self._stage.mkdir(exist_ok=True)
        for path, file in coming.items():
            if not os.path.lexists(staged := self._staged(file, path)):
                self._pool.place(file, staged)
        behind_links = self._behind_links(going)
        removable = {path: file for path, file in going.items() if os.path.dirname(path) not in behind_links}
        for path, file in removable.items():
            if self._pool.is_at(file, self._absolute(path)):
                _move(self._absolute(path), self._staged(file, path))
        for path in bytecode_of(removable, self._prefix):
            os.unlink(self._absolute(path))
        remove_emptied_folders(self._prefix, removable, needed=_folders_of(coming) | {*self._sites})
        for folder in sorted(_folders_of(coming), key=len):
            self._make_folder(folder)
        for path, file in coming.items():
            self._place(file, path)
        for swap in swaps:
            if swap.coming and swap.is_bytecode and self._pool.is_intact(swap.coming):
                with contextlib.suppress(OSError):  # Python recompiles it
                    os.makedirs(os.path.dirname(self._absolute(swap.path)), exist_ok=True)
                    self._pool.place(swap.coming, self._absolute(swap.path))

    def revert(self, swaps: Sequence[Swap]) -> None:
        """Roll back the changes that have begun."""
        aside, self.set_aside = self.set_aside, {}

        def has_begun(swap: Swap) -> bool:
            return not swap.going or not self._pool.is_at(swap.going, self._absolute(swap.path))

        if self._stage.exists():
            self.carry_out([swap.reversed() for swap in swaps if has_begun(swap)])
        for old, new in aside.items():
            if not os.path.lexists(old):
                os.rename(new, old)

    def clear_stage(self) -> None:
        """Delete the staging folder, ignoring errors."""
        shutil.rmtree(self._stage, ignore_errors=True)
        with contextlib.suppress(OSError):  # Windows does not delete a library that is loaded, but lets it be moved
            for name in os.listdir(self._stage):
                os.replace(self._stage / name, self._pool.spare_path())
            self._stage.rmdir()

    def reinstalled(self, swaps: Iterable[Swap]) -> set[PackageKey]:
        """Return the packages that an installer has rewritten since the changes were planned."""

        def is_rewritten(swap: Swap) -> bool:
            path, files = self._absolute(swap.path), filter(None, (swap.going, swap.coming))
            return os.path.isfile(path) and not any(self._pool.is_at(file, path) for file in files)

        return {swap.package for swap in swaps if swap.going and not swap.is_bytecode and is_rewritten(swap)}

    def _absolute(self, path: str) -> str:
        return os.path.join(self._prefix, path)

    def _staged(self, file: KeptFile, path: str) -> str:
        return os.path.join(self._stage, hashlib.sha256(ascii((file.name, path)).encode()).hexdigest()[:24])

    def _behind_links(self, paths: Iterable[str]) -> set[str]:
        """Return the paths' folders that are reached through a link. A manifest lists only real folders."""
        folders = _folders_of(paths)
        links = [folder for folder in folders if _is_link(self._absolute(folder))]
        return {folder for folder in folders for link in links if Path(folder).is_relative_to(link)}

    def _make_folder(self, relative: str) -> None:
        """Create a folder. A link in its place is renamed, since it may point to the user's checkout."""
        path = self._absolute(relative)
        if _is_link(path) or os.path.isfile(path):
            self._rename_aside(path)
        if not os.path.isdir(path):
            os.mkdir(path)

    def _place(self, file: KeptFile, relative: str) -> None:
        path = self._absolute(relative)
        if os.path.lexists(path):
            if self._pool.is_at(file, path) or self._has_content_of(file, path):
                return
            self._rename_aside(path)
        os.rename(self._staged(file, relative), path)

    def _rename_aside(self, path: str) -> None:
        names = (f"{path}{_ASIDE}{number or ''}" for number in itertools.count())
        os.rename(path, aside := next(name for name in names if not os.path.lexists(name)))
        self.set_aside[path] = aside

    def _has_content_of(self, file: KeptFile, path: str) -> bool:
        is_plain = file.form is not Form.SYMLINK and os.path.isfile(path) and not os.path.islink(path)
        return is_plain and filecmp.cmp(path, self._pool.path_of(file), shallow=False)


def remove_emptied_folders(prefix: Path, paths: Iterable[str], needed: Collection[str]) -> None:
    """Remove the empty folders above deleted files, which would otherwise import as namespace packages."""
    caches = (os.path.join(os.path.dirname(path), "__pycache__", "any") for path in paths)
    for folder in sorted(_folders_of(caches).difference(needed), key=len, reverse=True):
        with contextlib.suppress(OSError):
            os.rmdir(prefix / folder)


def _move(source: str, target: str) -> None:
    if os.path.lexists(target):  # a rename does nothing between two links to one file
        os.unlink(target)
    os.rename(source, target)


def _is_link(path: str) -> bool:
    """Return whether a path is a symbolic link or a Windows junction."""
    try:
        return bool(os.readlink(path))
    except (OSError, ValueError):
        return False


def _folders_of(paths: Iterable[str]) -> set[str]:
    """Return every ancestor folder of these relative paths."""
    return {str(parent) for folder in set(map(os.path.dirname, paths)) for parent in Path(folder, "any").parents[:-1]}


def edits_since(state: Manifest, present: Manifest, prefix: Path) -> Edits:
    """Return the files changed or added since a state, in the packages that no installer has touched since."""
    untouched = {key for key in present.packages if present.has_same_install(state, key)}
    moved = (owner for each in (state, present) for owner in each.owners if owner.key not in untouched)
    installers_paths = {path for owner in moved for path in owner.paths}

    def is_edit(path: str) -> bool:
        now, then = present.files[path], state.files.get(path)
        if not then or Form.SYMLINK in (now.form, then.form):
            return not then or now.name != then.name
        if (now.size, now.modified_ns) == (then.size, then.modified_ns):
            return False
        return now.is_edited or sha256_of(os.path.join(prefix, path)) != now.sha256

    edits: Edits = defaultdict(list)
    for owner in (owner for owner in present.owners if owner.key in untouched):
        for path in owner.paths:
            if path not in installers_paths and not source_of_bytecode(path) and is_edit(path):
                edits[owner].append(path)
    return dict(edits)


def without_blamed_libraries(edits: Edits, blamed: Collection[str]) -> Edits:
    """Drop the binaries of blamed packages from `edits`, since the user wants those restored."""
    rest = {
        owner: [path for path in paths if not (owner.key.name in blamed and BINARY_NAME.search(path))]
        for owner, paths in edits.items()
    }
    return {owner: paths for owner, paths in rest.items() if paths}


def with_edits(state: Manifest, present: Manifest, edits: Mapping[Owner, Collection[str]]) -> Manifest:
    """Return `state` with the edited files taken from `present`."""
    paths = {owner.key: own for owner, own in edits.items()}
    owners = (replace(each, paths=tuple({*each.paths, *paths.get(each.key, ())})) for each in state.owners)
    files = {path: present.files[path] for own in paths.values() for path in own}
    return replace(state, owners=tuple(owners), files=state.files | files)
