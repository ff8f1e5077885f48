"""The packages that some imports can be affected by."""

import hashlib
from collections.abc import Collection, Sequence

from cudacanary.codec import to_json
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.packages import Package
from cudacanary.model.snapshot import Snapshot


def packages_in_reach(sought: Collection[str], inventory: Inventory) -> list[Package]:
    """Those that hold a module which was asked for, all that they require, and those that run at Python's start."""
    packages = inventory.packages
    direct = [
        wheel
        for wheel in packages.wheels.values()
        if wheel.runs_at_start or any(module.partition(".")[0] in sought for module in wheel.modules)
    ]
    return with_requirements([*direct, *map(packages.manager_of, direct)], inventory)


def with_requirements(packages: Sequence[Package], inventory: Inventory) -> list[Package]:
    required = (each.installed for each in inventory.packages.dependencies(list(dict.fromkeys(packages))).values())
    return list(dict.fromkeys([*packages, *filter(None, required)]))


def reach_digest(sought: Collection[str], inventory: Inventory, state: Snapshot) -> str:
    """It changes when one of those packages does, even if only by a reinstall, and with Python or a variable."""
    installs = sorted((each.name, each.release, each.installed_at) for each in packages_in_reach(sought, inventory))
    return hashlib.sha256(to_json([state.python, sorted(state.variables.items()), installs]).encode()).hexdigest()[:32]
