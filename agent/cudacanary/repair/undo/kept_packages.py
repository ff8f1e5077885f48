"""Single packages from kept states, for a rollback that leaves the others as they are."""

from collections.abc import Iterable
from functools import cache

from cudacanary.history.kept.index import KeptState
from cudacanary.history.kept.keeping import Keeping
from cudacanary.history.kept.manifest import Manifest, PackageKey, source_of_bytecode
from cudacanary.inventory.packages import BINARY_NAME
from cudacanary.model.culprits import PackageRef
from cudacanary.model.snapshot import Snapshot
from cudacanary.repair.undo.edits import edits_since
from cudacanary.repair.undo.restoration import Restoration


class KeptPackages:
    """A package can come from any kept state that worked and has its good release."""

    def __init__(self, keeping: Keeping, good: Snapshot, states: Iterable[KeptState]) -> None:
        """`states` come the best first. Raises CanaryError."""
        self._keeping, self._good, store = keeping, good, keeping.store()
        self._pool, self._manifests = store.pool, [store.manifest(state) for state in dict.fromkeys(states)]
        self._present, self._prefix = keeping.present(), keeping.environment.prefix
        self._source_of = cache(self._first_with_intact)

    def can_restore(self, package: PackageRef) -> bool:
        return self._source_of(_key(package)) is not None

    def can_remove(self, package: PackageRef) -> bool:
        owner = self._present.packages.get(_key(package))
        return owner is not None and owner.is_listed and not owner.outside_link

    def has_other_files_of(self, package: PackageRef, *, edits_count: bool) -> bool:
        if not (source := self._source_of(key := _key(package))):
            return False
        present = self._present.files
        edits = edits_since(source.without(source.packages.keys() - {key}), self._present, self._prefix)
        # A library that was swapped is no hand patch.
        spared = {path for paths in edits.values() for path in paths if not (edits_count or BINARY_NAME.search(path))}
        paths = (path for path in source.packages[key].paths if not source_of_bytecode(path) and path not in spared)
        return any(path not in present or present[path].name != source.files[path].name for path in paths)

    def restoration(self, restored: Iterable[PackageRef], removed: Iterable[PackageRef]) -> Restoration:
        keys = list(map(_key, restored))
        target = self._present.without(list(map(_key, removed)))
        for manifest in reversed(self._manifests):
            target = target.with_packages_of(manifest, [key for key in keys if self._source_of(key) is manifest])
        return Restoration(self._keeping, self._present, target, self._pool)

    def _first_with_intact(self, key: PackageKey) -> Manifest | None:
        release = self._good.releases(key.ecosystem).get(key.name)
        if (now := self._present.packages.get(key)) and now.outside_link:
            return None
        for manifest in self._manifests:
            owner = manifest.packages.get(key)
            if owner and owner.release == release and owner.is_listed and manifest.python == self._present.python:
                files = (manifest.files[path] for path in owner.paths if not source_of_bytecode(path))
                if not owner.outside_link and (
                    all(map(self._pool.is_intact, files)) or self._was_edited(key, manifest)
                ):
                    return manifest
        return None

    def _was_edited(self, key: PackageKey, state: Manifest) -> bool:
        """Whether all that has changed in a package's kept files is the user's edits, which come back with it."""
        target = self._present.with_packages_of(state, [key])
        return not Restoration(self._keeping, self._present, target, self._pool).damaged


def _key(package: PackageRef) -> PackageKey:
    return PackageKey(package.name, package.ecosystem)
