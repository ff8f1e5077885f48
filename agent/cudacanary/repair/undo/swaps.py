"""The files that differ between two states, and how to exchange them. Doing that twice is as good as once."""

import contextlib
import filecmp
import itertools
import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from cudacanary.history.kept.manifest import (
    Form,
    KeptFile,
    Manifest,
    Owner,
    PackageKey,
    bytecode_of,
    source_of_bytecode,
)
from cudacanary.history.kept.pool import Pool

_ASIDE = ".cudacanary-saved"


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
    folders = {os.path.dirname(swap.path) for swap in swaps if not swap.is_bytecode}
    existing = {next(p for p in (prefix / folder, *(prefix / folder).parents) if p.exists()) for folder in folders}
    return next((str(folder) for folder in sorted(existing) if not os.access(folder, os.W_OK)), None)


class Exchange:
    """Carries swaps out in one environment. Each method raises OSError."""

    def __init__(self, prefix: Path, pool: Pool, sites: Collection[str]) -> None:
        self._prefix, self._pool, self._sites = prefix, pool, sites
        self.set_aside: dict[str, str] = {}
        """The new path of each file that stood in the way and that no package owns, by its old one."""

    def carry_out(self, swaps: Sequence[Swap]) -> None:
        """All that goes is taken out first, since a file may come where a folder was."""
        going = [swap for swap in swaps if swap.going and not swap.is_bytecode]
        for swap in going:
            if swap.going and self._pool.stands_at(swap.going, self._absolute(swap.path)):
                self._remove(swap.path)
        for path in bytecode_of({swap.path for swap in going}, self._prefix):
            self._remove(path)
        needed = _folders_of(swap.path for swap in swaps if swap.coming) | {*self._sites}
        caches = (os.path.join(os.path.dirname(swap.path), "__pycache__", "any") for swap in going)
        # An empty folder would still import, as a namespace package.
        for folder in sorted(_folders_of(caches) - needed, key=len, reverse=True):
            with contextlib.suppress(OSError):
                os.rmdir(self._absolute(folder))
        for swap in swaps:
            if swap.coming and not swap.is_bytecode:
                self._place(swap.coming, swap.path)
        for swap in swaps:
            if swap.coming and swap.is_bytecode and self._pool.is_intact(swap.coming):
                with contextlib.suppress(OSError):  # Python writes it anew
                    os.makedirs(os.path.dirname(self._absolute(swap.path)), exist_ok=True)
                    self._pool.place(swap.coming, self._absolute(swap.path))

    def take_back(self, swaps: Sequence[Swap]) -> None:
        aside, self.set_aside = self.set_aside, {}
        self.carry_out([swap.reversed() for swap in swaps])
        for old, new in aside.items():
            if not os.path.lexists(old):
                os.rename(new, old)

    def overtaken(self, swaps: Iterable[Swap]) -> set[PackageKey]:
        """The packages that some installer has written anew since these swaps were planned."""

        def is_foreign(swap: Swap) -> bool:
            path, files = self._absolute(swap.path), filter(None, (swap.going, swap.coming))
            return os.path.isfile(path) and not any(self._pool.stands_at(file, path) for file in files)

        return {swap.package for swap in swaps if swap.going and not swap.is_bytecode and is_foreign(swap)}

    def _absolute(self, path: str) -> str:
        return os.path.join(self._prefix, path)

    def _remove(self, path: str) -> None:
        try:
            os.unlink(self._absolute(path))
        except PermissionError:  # Windows does not delete a library that is loaded, but lets it be moved
            os.replace(self._absolute(path), self._pool.spare_path())

    def _place(self, file: KeptFile, relative: str) -> None:
        path = self._absolute(relative)
        if os.path.lexists(path):
            if self._pool.stands_at(file, path) or self._has_content_of(file, path):
                return
            names = (f"{path}{_ASIDE}{number or ''}" for number in itertools.count())
            os.rename(path, aside := next(name for name in names if not os.path.lexists(name)))
            self.set_aside[path] = aside
        os.makedirs(os.path.dirname(path), exist_ok=True)
        self._pool.place(file, path)

    def _has_content_of(self, file: KeptFile, path: str) -> bool:
        is_plain = file.form is not Form.SYMLINK and os.path.isfile(path) and not os.path.islink(path)
        return is_plain and filecmp.cmp(path, self._pool.path_of(file), shallow=False)


def _folders_of(paths: Iterable[str]) -> set[str]:
    """Every folder above these relative paths."""
    return {str(parent) for folder in set(map(os.path.dirname, paths)) for parent in Path(folder, "any").parents[:-1]}
