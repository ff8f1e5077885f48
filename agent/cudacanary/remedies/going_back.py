"""Plan how to revert packages to a baseline, for a fix or for a rollback."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from cudacanary.frameworks.recipe import Recipe
from cudacanary.frameworks.registry import is_framework, recipes
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.catalog import is_nvidias
from cudacanary.inventory.packages import Package
from cudacanary.inventory.packages.installed import InstalledPackages
from cudacanary.messages import Sentence, listing, say
from cudacanary.model.culprits import Ecosystem, PackageRef
from cudacanary.model.fix import Action, Pin, Verb
from cudacanary.model.snapshot import Snapshot
from cudacanary.remedies.pins import as_installed, as_it_was
from cudacanary.remedies.plan import Plan
from cudacanary.remedies.safety import Unsafe, satisfied_users, sharing_files, users_of


class Reversal(Struct):
    """The changes that revert some packages to a baseline. A fix and a rollback differ only in the pins they add."""

    baseline: Snapshot
    inventory: Inventory
    pins: dict[tuple[Verb, PackageRef], Pin] = field(default_factory=dict)

    def pin_for(self, verb: Verb, package: PackageRef) -> Pin:
        """Return the pin for one step. Raise `Unsafe` if the step would remove a package that the project imports."""
        packages = self.inventory.packages
        if verb is Verb.REINSTALL:
            return as_installed(packages.find(package), packages)
        if verb is not Verb.REMOVE:
            return as_it_was(package, self.baseline, packages)
        for each in self.inventory.project.imports:
            if each.is_wanted and (holder := self.inventory.modules.provider(each.dotted)) and holder.ref == package:
                why = Sentence("But {file} imports {name}, so it needs releases of these that work together.")
                raise Unsafe(why(file=each.file, name=package.name))
        return Pin(package.name)

    def actions(self) -> list[Action]:
        """Return the actions: removals first, since they delete shared files, and conda's installs before pip's."""

        def place(verb: Verb, package: PackageRef) -> tuple[bool, bool, bool, bool]:
            is_removal, is_wheel = verb is Verb.REMOVE, package.ecosystem is Ecosystem.WHEEL
            return not is_removal, is_wheel != is_removal, verb is Verb.REINSTALL, not self.pins[verb, package].source

        groups: dict[tuple[Verb, Ecosystem, str | None], list[PackageRef]] = defaultdict(list)
        for verb, package in sorted(self.pins, key=lambda key: place(*key)):
            # uv takes a name only from the first index that has it, and PyTorch's has a few versions of many.
            index = self.pins[verb, package].source if package.ecosystem is Ecosystem.WHEEL else None
            groups[verb, package.ecosystem, index].append(package)
        return [
            Action(verb, tuple(self.pins[verb, package] for package in group), self._beside(group[0]))
            for (verb, _, _), group in groups.items()
        ]

    def _beside(self, package: PackageRef) -> PackageRef:
        """Return the package with its install folder. A wheel that was removed goes into the framework's folder."""
        wheels = self.inventory.packages.wheels.values()
        site = package.site or next((wheel.ref.site for wheel in wheels if is_framework(wheel.name)), None)
        return replace(package, site=site) if package.ecosystem is Ecosystem.WHEEL else package


def plan_return(baseline: Snapshot, culprits: Sequence[PackageRef], inventory: Inventory) -> Plan:
    """Plan to revert these packages, and all others that must change with them."""
    moving = packages_to_revert(culprits, baseline, inventory.packages)
    returning = [package for package in moving if baseline.version_of(package)]
    leaving = [package for package in moving if package not in returning]
    old = listing(f"{package.name} {baseline.version_of(package)}" for package in returning)
    new = listing(leaving)
    if not returning:
        summary = say("Remove {packages}.", packages=new)
    elif leaving:
        summary = say(
            "Go back to {packages}, and remove {removed}, which came with the change.", packages=old, removed=new
        )
    else:
        summary = say("Go back to {packages}.", packages=old)

    def actions() -> list[Action]:
        # A framework for a new CUDA brings wheels that overwrite the old CUDA's. They have to leave with it.
        leftovers = _leftovers({package.name for package in moving}, baseline, inventory.packages)
        reversal = Reversal(baseline, inventory)
        for verb, packages in ((Verb.REMOVE, [*leaving, *leftovers]), (Verb.INSTALL, returning)):
            reversal.pins |= {(verb, package): reversal.pin_for(verb, package) for package in packages}
        return reversal.actions()

    return Plan(summary, actions)


def packages_to_revert(culprits: Sequence[PackageRef], good: Snapshot, packages: InstalledPackages) -> list[PackageRef]:
    """Return the culprits, the changed packages that conflict with their old versions, and those they pulled along."""
    changed = packages.changed_since(good)
    moving = {culprit.name: culprit for culprit in culprits}
    queue = list(moving.values())
    for ref in queue:
        if not (package := packages.installed(ref.name, ref.ecosystem)):
            continue
        old = good.version_of(ref)
        names = [user.name for user, need in satisfied_users(package, packages) if not old or not need.allows(old)]
        # A framework's parts have to match, whatever their metadata says.
        owners = [recipe for recipe in recipes() if _is_part(ref.name, recipe)]
        names += [name for recipe in owners for name in changed if _is_part(name, recipe)]
        if owners:  # so must packages compiled against it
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
    """Check whether a package is part of a framework. Alternative distributions are not: each replaces the others."""
    return name == recipe.name or bool(recipe.part_names and recipe.part_names.fullmatch(name))


def _leftovers(going_back: Collection[str], good: Snapshot, packages: InstalledPackages) -> list[PackageRef]:
    """Return the new packages that only `going_back` needs, if they are NVIDIA's or overwrote an older one's files."""

    def is_in_the_way(package: Package) -> bool:
        is_cuda = is_nvidias(package.name) and any(map(is_framework, going_back))
        return is_cuda or any(good.version_of(other.ref) for other in sharing_files(package, packages))

    new = {package: users_of(package, packages) for package in packages.all if not good.version_of(package.ref)}
    extra = [package for package, users in new.items() if users and is_in_the_way(package)]
    # These depend on each other too, so keeping one can force others to stay.
    while needed := [p for p in extra if any(user.name not in going_back and user not in extra for user in new[p])]:
        extra = [package for package in extra if package not in needed]
    return [package.ref for package in extra]
