"""The files that differ between two states, which of them the user has edited, and how to exchange them."""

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
from cudacanary.inventory.packages import BINARY_NAME

_ASIDE, _STAGE = ".cudacanary-saved", ".cudacanary-undo"
Edits = dict[Owner, list[str]]
"""Paths, by the package that has them."""


# MERGED The files that differ between two states, and how to exchange them. Doing that twice is as good as once.
class Swap(Struct, frozen=True, array_like=True):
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
    """Bytecode is exchanged only along with its source."""

    def differs(path: str) -> bool:
        going, coming = present.files.get(path), target.files.get(path)
        return (going and going.name) != (coming and coming.name)

    def has_moved(owner: Owner) -> bool:
        releases = [state.packages[owner.key].release for state in (present, target) if owner.key in state.packages]
        return releases != [owner.release] * 2

    # The last one named answers for a shared file: one that has it in the target, and has moved.
    in_order = (owner for state in (present, target) for owner in sorted(state.owners, key=has_moved))
    owners = {path: owner.key for owner in in_order for path in owner.paths}
    return [
        Swap(path, package, present.files.get(path), target.files.get(path))
        for path, package in owners.items()
        if differs(source_of_bytecode(path) or path)
    ]


def locked_folder(swaps: Iterable[Swap], prefix: Path) -> str | None:
    """A folder that would have to be written to, and cannot be."""
    folders = {"", *(os.path.dirname(swap.path) for swap in swaps if not swap.is_bytecode)}
    existing = {next(p for p in (prefix / folder, *(prefix / folder).parents) if p.exists()) for folder in folders}
    return next((str(folder) for folder in sorted(existing) if not os.access(folder, os.W_OK)), None)


class Exchange:
    """Carries swaps out in one environment. Each method raises OSError.

    All that comes is staged inside the environment before anything goes, and all that goes waits there until the end.
    So the exchange itself and the way back are only renames, which need neither room nor links.
    """

    def __init__(self, prefix: Path, pool: Pool, sites: Collection[str]) -> None:
        self._prefix, self._pool, self._sites = prefix, pool, sites
        self._stage = prefix / _STAGE
        self.set_aside: dict[str, str] = {}
        """The new path of each file or link that stood in the way and that no package owns, by its old one."""

    def carry_out(self, swaps: Sequence[Swap]) -> None:
        """All that goes is taken out first, since a file may come where a folder was."""
        going = {swap.path: swap.going for swap in swaps if swap.going and not swap.is_bytecode}
        coming = {swap.path: swap.coming for swap in swaps if swap.coming and not swap.is_bytecode}
        self._stage.mkdir(exist_ok=True)
        for path, file in coming.items():
            if not os.path.lexists(staged := self._staged(file, path)):
                self._pool.place(file, staged)
        behind_links = self._behind_links(going)
        removable = {path: file for path, file in going.items() if os.path.dirname(path) not in behind_links}
        for path, file in removable.items():
            if self._pool.stands_at(file, self._absolute(path)):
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
                with contextlib.suppress(OSError):  # Python writes it anew
                    os.makedirs(os.path.dirname(self._absolute(swap.path)), exist_ok=True)
                    self._pool.place(swap.coming, self._absolute(swap.path))

    def take_back(self, swaps: Sequence[Swap]) -> None:
        """Reverse those of the swaps that have begun."""
        aside, self.set_aside = self.set_aside, {}

        def has_begun(swap: Swap) -> bool:
            return not swap.going or not self._pool.stands_at(swap.going, self._absolute(swap.path))

        if self._stage.exists():
            self.carry_out([swap.reversed() for swap in swaps if has_begun(swap)])
        for old, new in aside.items():
            if not os.path.lexists(old):
                os.rename(new, old)

    def clear_stage(self) -> None:
        """This raises nothing."""
        shutil.rmtree(self._stage, ignore_errors=True)
        with contextlib.suppress(OSError):  # Windows does not delete a library that is loaded, but lets it be moved
            for name in os.listdir(self._stage):
                os.replace(self._stage / name, self._pool.spare_path())
            self._stage.rmdir()

    def overtaken(self, swaps: Iterable[Swap]) -> set[PackageKey]:
        """The packages that some installer has written anew since these swaps were planned."""

        def is_foreign(swap: Swap) -> bool:
            path, files = self._absolute(swap.path), filter(None, (swap.going, swap.coming))
            return os.path.isfile(path) and not any(self._pool.stands_at(file, path) for file in files)

        return {swap.package for swap in swaps if swap.going and not swap.is_bytecode and is_foreign(swap)}

    def _absolute(self, path: str) -> str:
        return os.path.join(self._prefix, path)

    def _staged(self, file: KeptFile, path: str) -> str:
        return os.path.join(self._stage, hashlib.sha256(ascii((file.name, path)).encode()).hexdigest()[:24])

    def _behind_links(self, paths: Iterable[str]) -> set[str]:
        """Those of the paths' folders that a link now leads to. A state lists each file under its real folders."""
        folders = _folders_of(paths)
        links = [folder for folder in folders if _is_link(self._absolute(folder))]
        return {folder for folder in folders for link in links if Path(folder).is_relative_to(link)}

    def _make_folder(self, relative: str) -> None:
        """A link in its place may lead to the user's checkout, so nothing is written through one."""
        path = self._absolute(relative)
        if _is_link(path) or os.path.isfile(path):
            self._put_aside(path)
        if not os.path.isdir(path):
            os.mkdir(path)

    def _place(self, file: KeptFile, relative: str) -> None:
        path = self._absolute(relative)
        if os.path.lexists(path):
            if self._pool.stands_at(file, path) or self._has_content_of(file, path):
                return
            self._put_aside(path)
        os.rename(self._staged(file, relative), path)

    def _put_aside(self, path: str) -> None:
        names = (f"{path}{_ASIDE}{number or ''}" for number in itertools.count())
        os.rename(path, aside := next(name for name in names if not os.path.lexists(name)))
        self.set_aside[path] = aside

    def _has_content_of(self, file: KeptFile, path: str) -> bool:
        is_plain = file.form is not Form.SYMLINK and os.path.isfile(path) and not os.path.islink(path)
        return is_plain and filecmp.cmp(path, self._pool.path_of(file), shallow=False)


def remove_emptied_folders(prefix: Path, paths: Iterable[str], needed: Collection[str]) -> None:
    """Remove the empty folders above files that have gone. Such a folder would still import, as a namespace package."""
    caches = (os.path.join(os.path.dirname(path), "__pycache__", "any") for path in paths)
    for folder in sorted(_folders_of(caches).difference(needed), key=len, reverse=True):
        with contextlib.suppress(OSError):
            os.rmdir(prefix / folder)


def _move(source: str, target: str) -> None:
    if os.path.lexists(target):  # a rename does nothing between two links to one file
        os.unlink(target)
    os.rename(source, target)


def _is_link(path: str) -> bool:
    """Whether it is a symbolic link, or a junction on Windows."""
    try:
        return bool(os.readlink(path))
    except (OSError, ValueError):
        return False


def _folders_of(paths: Iterable[str]) -> set[str]:
    """Every folder above these relative paths."""
    return {str(parent) for folder in set(map(os.path.dirname, paths)) for parent in Path(folder, "any").parents[:-1]}


# MERGED Tell the user's edits from what installers did. An edit is part of a state, and no damage to it.
def edits_since(state: Manifest, present: Manifest, prefix: Path) -> Edits:
    """The files that were changed or added since a state, in the packages that no installer has touched since."""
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
    """A library that was swapped in a package which an error blames is what the user wants taken back."""
    rest = {
        owner: [path for path in paths if not (owner.key.name in blamed and BINARY_NAME.search(path))]
        for owner, paths in edits.items()
    }
    return {owner: paths for owner, paths in rest.items() if paths}


def with_edits(state: Manifest, present: Manifest, edits: Mapping[Owner, Collection[str]]) -> Manifest:
    """A state with some files as they are now."""
    paths = {owner.key: own for owner, own in edits.items()}
    owners = (replace(each, paths=tuple({*each.paths, *paths.get(each.key, ())})) for each in state.owners)
    files = {path: present.files[path] for own in paths.values() for path in own}
    return replace(state, owners=tuple(owners), files=state.files | files)
