"""Single packages from kept states, for a rollback that leaves the others as they are."""

from collections.abc import Iterable
from functools import cache

from cudacanary.history.kept.keeping import Keeping
from cudacanary.history.kept.manifest import Manifest, PackageKey, source_of_bytecode
from cudacanary.model.culprits import PackageRef
from cudacanary.model.snapshot import Snapshot
from cudacanary.repair.undo.restoration import Restoration


class KeptPackages:
    """A package can come from any kept state that worked and has its good release."""

    def __init__(self, keeping: Keeping, good: Snapshot, numbers: Iterable[int]) -> None:
        """`numbers` are those states', the best first. Raises CanaryError."""
        self._keeping, self._good, store = keeping, good, keeping.store()
        states = dict.fromkeys(filter(None, map(store.index.numbered, numbers)))
        self._pool, self._manifests = store.pool, [store.manifest(state) for state in states]
        self._present = keeping.present()
        self._source_of = cache(self._first_with_intact)

    def can_restore(self, package: PackageRef) -> bool:
        return self._source_of(_key(package)) is not None

    def can_remove(self, package: PackageRef) -> bool:
        owner = self._present.packages.get(_key(package))
        return owner is not None and owner.is_listed

    def has_other_files_of(self, package: PackageRef) -> bool:
        if not (source := self._source_of(_key(package))):
            return False
        paths = (path for path in source.packages[_key(package)].paths if not source_of_bytecode(path))
        return any(
            path not in self._present.files or self._present.files[path].name != source.files[path].name
            for path in paths
        )

    def restoration(self, restored: Iterable[PackageRef], removed: Iterable[PackageRef]) -> Restoration:
        keys = list(map(_key, restored))
        target = self._present.without(list(map(_key, removed)))
        for manifest in reversed(self._manifests):
            target = target.with_packages_of(manifest, [key for key in keys if self._source_of(key) is manifest])
        return Restoration(self._keeping, self._present, target, self._pool)

    def _first_with_intact(self, key: PackageKey) -> Manifest | None:
        release = self._good.releases(key.ecosystem).get(key.name)
        for manifest in self._manifests:
            owner = manifest.packages.get(key)
            if owner and owner.release == release and owner.is_listed and manifest.python == self._present.python:
                files = (manifest.files[path] for path in owner.paths if not source_of_bytecode(path))
                if all(map(self._pool.is_intact, files)):
                    return manifest
        return None


def _key(package: PackageRef) -> PackageKey:
    return PackageKey(package.name, package.ecosystem)
