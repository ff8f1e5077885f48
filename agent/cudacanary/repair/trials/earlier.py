"""A throwaway copy of an environment with an earlier state's packages, on which a diagnosis tests its blame."""

import contextlib
from collections.abc import Iterator, Sequence

from cudacanary.errors import CanaryError
from cudacanary.history.kept.manifest import Manifest, PackageKey
from cudacanary.history.kept.store import KeptStore
from cudacanary.inventory.inventory import Inventory
from cudacanary.messages import say
from cudacanary.model.culprits import PackageRef
from cudacanary.model.snapshot import Snapshot
from cudacanary.probes.session import Earlier
from cudacanary.remedies.going_back import packages_to_revert
from cudacanary.repair.trials.trial_copy import Original, trial_copy
from cudacanary.system.files.folders import Folders

_NOT_KEPT = say("those packages are not kept")


@contextlib.contextmanager
def with_earlier_packages(original: Original, folders: Folders, state: Snapshot) -> Iterator[Earlier]:
    """Yield a copy that has the packages of `state`, from kept files, and today's project. Raises CanaryError."""
    store, present = KeptStore.of(folders, original.environment), original.inventory()
    changed = present.packages.changed_since(state).values()
    releases = {PackageKey(each.name, each.ecosystem): state.release_of(each) for each in changed}

    def has_them(manifest: Manifest) -> bool:
        return all(getattr(manifest.packages.get(key), "release", None) == each for key, each in releases.items())

    if not (manifest := next(filter(has_them, map(store.manifest, reversed(store.index.states))), None)):
        raise CanaryError(_NOT_KEPT)
    # Beside the kept files, since nobody has asked for a folder in the project.
    with trial_copy(original, folders, None, near=store.pool.folder) as copy:
        copy.move_to(manifest, store.pool)
        inventory = copy.setting.inventory(run_scripts=True)
        if inventory.packages.changed_since(state):
            raise CanaryError(_NOT_KEPT)

        def with_only(packages: Sequence[PackageRef]) -> Inventory:
            going_back = packages_to_revert(packages, state, present.packages)
            keys = [PackageKey(each.name, each.ecosystem) for each in going_back]
            kept = [key for key in keys if key in manifest.packages]
            copy.move_to(copy.original_files.without(keys).with_packages_of(manifest, kept), store.pool)
            return copy.setting.inventory(run_scripts=True)

        yield Earlier(inventory, with_only)


@contextlib.contextmanager
def as_it_is(original: Original, state: Snapshot) -> Iterator[Earlier]:
    """Yield the user's own environment, as the earlier state of a copy that `try` has changed. Raises CanaryError."""
    inventory = original.inventory(run_scripts=True)
    if inventory.packages.changed_since(state):
        raise CanaryError(_NOT_KEPT)
    yield Earlier(inventory)
