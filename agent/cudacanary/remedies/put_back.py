"""The plan that makes some packages as they were, with whatever has to move with them."""

from collections.abc import Collection, Sequence

from cudacanary.frameworks.recipe import Recipe
from cudacanary.frameworks.registry import is_framework, recipes
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.catalog import is_nvidias
from cudacanary.inventory.packages import Package
from cudacanary.inventory.packages.installed import InstalledPackages
from cudacanary.model.culprits import PackageRef
from cudacanary.model.fix import Action, Pin, Verb
from cudacanary.model.snapshot import Snapshot
from cudacanary.remedies.fallout import by_ecosystem, sharing_files
from cudacanary.remedies.pins import as_it_was
from cudacanary.remedies.plan import Plan
from cudacanary.remedies.safety import Unsafe, content_users, users_of
from cudacanary.sentences import remedies as say
from cudacanary.sentences.lists import listing


def put_back(culprits: Sequence[PackageRef], good: Snapshot, inventory: Inventory) -> Plan:
    packages = inventory.packages
    moving = with_all_that_must_follow(culprits, good, packages)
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
            for group in by_ecosystem(returning)
        ]
        # A framework for a new CUDA brings wheels that overwrite the old CUDA's. They have to leave with it.
        removed = list(dict.fromkeys([*leaving, *_strays({package.name for package in moving}, good, packages)]))
        removals = [
            Action(Verb.REMOVE, tuple(Pin(each.name) for each in group), group[0]) for group in by_ecosystem(removed)
        ]
        return [*removals, *installs]

    return Plan(summary, actions)


def with_all_that_must_follow(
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
        if any(_is_part(ref.name, recipe) for recipe in recipes()):  # and so has what is compiled against it
            names += [user.name for user in users_of(package, packages) if user.binaries and good.version_of(user.ref)]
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


def _strays(going_back: Collection[str], good: Snapshot, packages: InstalledPackages) -> list[PackageRef]:
    """The new packages that only what is going back needs, if they are NVIDIA's or wrote over an older one's files."""

    def is_in_the_way(package: Package) -> bool:
        is_cuda = is_nvidias(package.name) and any(map(is_framework, going_back))
        return is_cuda or any(good.version_of(other.ref) for other in sharing_files(package, packages))

    new = {package: users_of(package, packages) for package in packages.all if not good.version_of(package.ref)}
    strays = [package for package, users in new.items() if users and is_in_the_way(package)]
    # These need each other too, so each one that has to stay can keep more of them.
    while needed := [p for p in strays if any(user.name not in going_back and user not in strays for user in new[p])]:
        strays = [package for package in strays if package not in needed]
    return [package.ref for package in strays]
