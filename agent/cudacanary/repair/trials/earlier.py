"""A throwaway copy of an environment with an earlier state's packages, on which a diagnosis tests its blame."""

import contextlib
from collections.abc import Iterator

from cudacanary.errors import CanaryError
from cudacanary.history.kept.manifest import Manifest, PackageKey
from cudacanary.history.kept.store import KeptStore
from cudacanary.inventory.inventory import Inventory
from cudacanary.messages import say
from cudacanary.model.snapshot import Snapshot
from cudacanary.repair.trials.trial_copy import Original, trial_copy
from cudacanary.system.files.folders import Folders


@contextlib.contextmanager
def with_earlier_packages(original: Original, folders: Folders, state: Snapshot) -> Iterator[Inventory]:
    """Yield a copy that has the packages of `state`, from kept files, and today's project. Raises CanaryError."""
    store, not_kept = KeptStore.of(folders, original.environment), CanaryError(say("those packages are not kept"))
    changed = original.inventory().packages.changed_since(state).values()
    releases = {PackageKey(each.name, each.ecosystem): state.release_of(each) for each in changed}

    def has_them(manifest: Manifest) -> bool:
        return all(getattr(manifest.packages.get(key), "release", None) == each for key, each in releases.items())

    if not (manifest := next(filter(has_them, map(store.manifest, reversed(store.index.states))), None)):
        raise not_kept
    # Beside the kept files, since nobody has asked for a folder in the project.
    with trial_copy(original, folders, None, near=store.pool.folder) as copy:
        copy.move_to(manifest, store.pool)
        inventory = copy.setting.inventory(run_scripts=True)
        if inventory.packages.changed_since(state):
            raise not_kept
        yield inventory
