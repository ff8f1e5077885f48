"""The plan that makes some packages as they were, with whatever has to move with them."""

from collections.abc import Collection, Sequence

from cudacanary.frameworks.recipe import Recipe
from cudacanary.frameworks.registry import recipes
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.packages import Package
from cudacanary.inventory.packages.installed import InstalledPackages
from cudacanary.model.culprits import Ecosystem, PackageRef
from cudacanary.model.fix import Action, Pin, Verb
from cudacanary.model.snapshot import Snapshot
from cudacanary.remedies.pins import as_installed, as_it_was
from cudacanary.remedies.plan import Plan
from cudacanary.remedies.safety import Unsafe, content_users, users_of
from cudacanary.sentences import remedies as say
from cudacanary.sentences.lists import listing


def put_back(culprits: Sequence[PackageRef], good: Snapshot, inventory: Inventory) -> Plan:
    packages = inventory.packages
    moving = _with_all_that_must_follow(culprits, good, packages)
    returning = [package for package in moving if good.version_of(package)]
    leaving = [package for package in moving if package not in returning]
    old = listing(f"{package.name} {good.version_of(package)}" for package in returning)
    if not returning:
        summary = say.REMOVE(packages=listing(leaving))
    else:
        summary = (
            say.GO_BACK_AND_REMOVE(packages=old, removed=listing(leaving)) if leaving else say.GO_BACK(packages=old)
        )

    def actions() -> list[Action]:
        for each in inventory.project.imports if leaving else ():
            if each.is_wanted and (package := inventory.modules.provider(each.dotted)) and package.ref in leaving:
                raise Unsafe(say.PROJECT_IMPORTS_IT(file=each.file, name=package.name))
        installs = [
            Action(Verb.INSTALL, tuple(as_it_was(package, good, packages) for package in group), group[0])
            for group in _by_ecosystem(returning)
        ]
        return _with_files_reclaimed(installs, moving, leaving, good, packages)

    return Plan(summary, actions)


def _with_files_reclaimed(
    installs: Sequence[Action],
    moving: Collection[PackageRef],
    leaving: Sequence[PackageRef],
    good: Snapshot,
    packages: InstalledPackages,
) -> list[Action]:
    """The installs, after the removals and before a reinstall of each package whose files those take.

    A framework for a new CUDA brings wheels that overwrite the old CUDA's. They have to leave with it.
    """
    going_back = {package.name for package in moving}
    strays = [package for package in packages.all if _is_stray(package, going_back, good, packages)]
    removed = list(dict.fromkeys([*map(packages.find, leaving), *strays]))
    names = going_back | {package.name for package in removed}
    robbed = [other for package in removed for other in _sharing_files(package, packages) if other.name not in names]
    return [
        *(
            Action(Verb.REMOVE, tuple(Pin(package.name) for package in group), group[0])
            for group in _by_ecosystem([package.ref for package in removed])
        ),
        *installs,
        *(
            Action(Verb.REINSTALL, tuple(as_installed(packages.find(each), packages) for each in group), group[0])
            for group in _by_ecosystem([package.ref for package in dict.fromkeys(robbed)])
        ),
    ]


def _by_ecosystem(packages: Sequence[PackageRef]) -> list[list[PackageRef]]:
    """conda's first, since their files go under pip's."""
    groups = ([each for each in packages if each.ecosystem is kind] for kind in (Ecosystem.CONDA, Ecosystem.WHEEL))
    return [group for group in groups if group]


def _with_all_that_must_follow(
    culprits: Sequence[PackageRef], good: Snapshot, packages: InstalledPackages
) -> list[PackageRef]:
    """The culprits, the changed packages that their old versions would not suit, and those that they dragged along."""
    changed = packages.changed_since(good)
    moving = {culprit.name: culprit for culprit in culprits}
    queue = list(moving.values())
    for ref in queue:
        if not (package := packages.installed(ref.name, ref.ecosystem)):
            continue
        old = good.version_of(ref)
        names = [user.name for user, need in content_users(package, packages) if not old or not need.allows(old)]
        # A framework's parts have to match, whatever their metadata says.
        names += [
            name for recipe in recipes() if _is_part(ref.name, recipe) for name in changed if _is_part(name, recipe)
        ]
        for need in packages.requirements(package):
            was = good.version_of(PackageRef(need.name, None, ref.ecosystem))
            if was and not need.allows(was):
                names.append(need.name)
        for name in names:
            if name in changed and name not in moving:
                moving[name] = changed[name]
                queue.append(changed[name])
    return queue


def _is_part(name: str, recipe: Recipe) -> bool:
    """Its other names are left out: each of those takes the place of the rest."""
    return name == recipe.name or bool(recipe.part_names and recipe.part_names.fullmatch(name))


def _is_stray(package: Package, going_back: Collection[str], good: Snapshot, packages: InstalledPackages) -> bool:
    """Whether it is new, wrote over an older package's libraries, and is needed only by what is going back."""
    if good.version_of(package.ref) or not any(good.version_of(each.ref) for each in _sharing_files(package, packages)):
        return False
    users = users_of(package, packages)
    return bool(users) and all(user.name in going_back for user in users)


def _sharing_files(package: Package, packages: InstalledPackages) -> list[Package]:
    claims = (claim for record in package.binaries for claim in packages.claims(record.path))
    return [claim.package for claim in claims if claim.package is not package]
