"""Plan how to revert packages to a baseline: the culprits of a finding, or in a rollback all that has changed."""

import functools
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

from msgspec import Struct, field
from msgspec.structs import replace

from cudacanary.frameworks.recipe import Recipe
from cudacanary.frameworks.registry import is_framework, recipes
from cudacanary.installers.tools import objection_to
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.catalog import is_nvidias
from cudacanary.inventory.packages import Package
from cudacanary.inventory.packages.installed import InstalledPackages
from cudacanary.messages import Message, Sentence, listing, say, verbatim
from cudacanary.model.changes import Change, ChangeKind, changes_between, package_changes
from cudacanary.model.culprits import Ecosystem, PackageRef
from cudacanary.model.finding import Finding
from cudacanary.model.fix import Action, Pin, Verb
from cudacanary.model.snapshot import Snapshot
from cudacanary.remedies.pins import as_installed, as_it_was
from cudacanary.remedies.plan import Plan
from cudacanary.remedies.safety import (
    Dependent,
    Unsafe,
    code_of,
    harmed_by_version,
    satisfied_users,
    sharing_files,
    users_of,
)
from cudacanary.system.files.disk import BINARY_NAME, UNWATCHED

_RUNS_AT_START = re.compile(r".*\.pth|(site|user)customize\.py")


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


class KeptSource(Protocol):
    """What kept files can do without an installer."""

    def can_carry_out(self, verb: Verb, pin: Pin, package: PackageRef) -> bool: ...

    def has_other_files_of(self, package: PackageRef, *, edits_count: bool) -> bool:
        """Check whether the kept copy of this release has different files, as it does after a recompile."""


class Rollback(Struct, frozen=True):
    steps: tuple[Message, ...]
    actions: tuple[Action, ...]
    beyond_reach: tuple[Message, ...]
    """What has changed and cannot be restored."""
    left: tuple[Change, ...]
    """The packages that have changed and stay as they are."""
    is_whole: bool
    """Whether every package that should go back can."""


class RollbackPlanner:
    def __init__(
        self,
        good: Snapshot,
        now: Snapshot,
        errors: Sequence[Finding],
        inventory: Inventory,
        imported: Collection[str],
        kept: KeptSource | None,
    ) -> None:
        """Prepare to plan. `imported` names the packages that provide the modules that the import tests request."""
        self._good, self._now, self._errors, self._kept = good, now, errors, kept
        self._inventory, self._packages = inventory, inventory.packages
        roots = [package for package in self._packages.all if package.name in imported]
        used = {*imported, *self._packages.dependencies(roots)}
        self._stack = {*good.stack, *(used & {*good.wheels, *good.conda})}
        """The packages that worked in the baseline and must be restored."""
        self._reversal = Reversal(good, inventory)
        self._handled: set[str] = set()
        self._is_whole = True
        self._steps: list[Message] = []
        self._limitations: list[Message] = []
        self._code_of = functools.cache(code_of)

    def plan(self) -> Rollback:
        present = self._packages.visible
        unmoved = [package for package in present if self._good.release_of(package.ref) == package.release]
        added = [package for package in present if self._good.release_of(package.ref) is None]
        moved = [package for package in present if package not in unmoved and package not in added]
        stack = [package for package in unmoved if package.name in self._stack or self._is_blamed(package)]
        wanted = [package.ref for package in moved if package.name in self._stack or self._is_blamed(package)]
        going_back = {package.name for package in packages_to_revert(wanted, self._good, self._packages)}
        returning = [package for package in moved if package.name in going_back and self._may_go_back(package, moved)]
        restored = [package for package in returning if self._restore(package.ref)]
        self._restore_removed()
        harmful = [p for p in added if self._did_harm(p, [*stack, *restored]) or self._would_break(p, restored)]
        # Manual edits are deliberate, so suspect them only if no package has to be restored or removed.
        altered = [package for package in stack if self._is_altered(package, edits_count=not (self._steps or harmful))]
        outside = list(self._changes_outside_packages())
        if not (self._steps or harmful or altered or outside):
            harmful = [package for package in added if self._runs_at_start(package)]
        removed = self._remove(harmful, restored)
        disturbed, gone = self._paths([*restored, *harmful]), self._paths([*restored, *removed])
        for package in unmoved:
            if package in altered or self._paths([package]) & (disturbed if package in stack else gone):
                self._attempt(Verb.REINSTALL, package.ref, say("reinstall {package}", package=package))
        left = [change for change in package_changes(self._good, self._now) if change.what not in self._handled]
        beyond_reach = (*self._limitations, *outside)
        return Rollback(tuple(self._steps), tuple(self._reversal.actions()), beyond_reach, tuple(left), self._is_whole)

    def _harmed_by_return(self, package: Package) -> list[Dependent]:
        return harmed_by_version(package, self._good.version_of(package.ref) or "", self._packages)

    def _would_break(self, package: Package, restored: Sequence[Package]) -> bool:
        """Check whether a new add-on needs a release that is being reverted, such as a new framework's."""
        users = (user for each in restored for user, _ in self._harmed_by_return(each))
        return package.name in self._now.stack and package in users

    def _may_go_back(self, package: Package, moved: Collection[Package]) -> bool:
        """Check that no dependent blocks reverting a package. A dependent that also changed is reverted with it."""
        harmed = ((user, need) for user, need in self._harmed_by_return(package) if user not in moved)
        outsiders = [(user, need) for user, need in harmed if user.name not in (*self._stack, *self._now.stack)]
        if not outsiders:
            return True
        user, need = outsiders[0]
        is_imported = any(package.name in recipe.imported_requirements for recipe in recipes())
        if package.binaries or is_imported or is_framework(package.name) or self._is_blamed(package):
            self._limitations.append(say("{user} needs {need}, so it may stop working", user=user, need=need))
            return True
        self._limitations.append(say("{user} needs {need}, so {name} stays", user=user, need=need, name=package.name))
        return False

    def _restore(self, package: PackageRef) -> bool:
        name, version = package.name, self._good.version_of(package)
        step = say("restore {name} {version}", name=name, version=version)
        if package.version:
            step = say("restore {name} {version} from {present}", name=name, version=version, present=package.version)
        return self._attempt(Verb.RESTORE, package, step)

    def _restore_removed(self) -> None:
        for ecosystem in Ecosystem:
            lost = self._good.releases(ecosystem).keys() - self._now.releases(ecosystem).keys()
            for name in sorted(lost & self._stack):
                self._restore(PackageRef(name, None, ecosystem))

    def _did_harm(self, package: Package, stack: list[Package]) -> bool:
        """Check whether a new package is blamed, overwrote the stack's files, or is CUDA for a reverted framework."""
        came_with_framework = package.name in self._now.stack and is_nvidias(package.name)
        has_twin = any(r.is_own(package.name) and any(map(r.is_own, self._good.stack)) for r in recipes())
        if came_with_framework or has_twin or self._is_blamed(package):
            return True
        own = {file.path: file.sha256 for file in self._code_of(package)}
        theirs = (file for other in stack for file in self._code_of(other) if file.path in own)
        return any(not file.sha256 or file.sha256 != own[file.path] for file in theirs)

    def _runs_at_start(self, package: Package) -> bool:
        """Check whether a package runs code at Python's startup. Local projects are exempt: they cannot be put back."""
        hooks = (file.path for file in self._code_of(package) if _RUNS_AT_START.fullmatch(file.path.name))
        runs_code = any(path.suffix == ".py" or re.search(r"(?m)^import\s", UNWATCHED.text_of(path)) for path in hooks)
        return runs_code and package.name not in self._now.local

    def _remove(self, harmful: list[Package], restored: list[Package]) -> list[Package]:
        """Plan to remove the harmful packages that no remaining package needs, and return them."""
        going = list(harmful)

        def staying_users(package: Package) -> list[str]:
            users = (user for user in users_of(package, self._packages) if user not in (*going, *restored))
            return [user.name for user in users if user.name not in self._good.stack]

        while needed := next(filter(staying_users, going), None):
            names = listing(staying_users(needed))
            why = say("{package} stays installed, because {users} needs it", package=needed, users=names)
            self._limitations.append(why)
            going.remove(needed)
        return [p for p in going if self._attempt(Verb.REMOVE, p.ref, say("remove {package}", package=p))]

    def _is_blamed(self, package: Package) -> bool:
        """Check whether an error blames the package, or was raised in one of its files."""
        if any(package.name in error.blamed_packages for error in self._errors):
            return True
        raised_in = {Path(error.evidence.raised_in) for error in self._errors if error.evidence.raised_in}
        return bool(raised_in) and any(file.path in raised_in for file in self._code_of(package))

    def _is_altered(self, package: Package, *, edits_count: bool) -> bool:
        """Check for a missing or edited file. Only a later write counts: packagers patch files after hashing them."""
        is_suspect = package.name in self._good.stack or self._is_blamed(package)
        if self._kept and self._kept.can_carry_out(Verb.REINSTALL, as_installed(package, self._packages), package.ref):
            return self._kept.has_other_files_of(package.ref, edits_count=edits_count and is_suspect)
        files = self._code_of(package)
        counting = (file for file in files if is_suspect and (edits_count or BINARY_NAME.search(file.path.name)))
        edited = (file for file in counting if file.sha256 and file.touched)
        return not all(file.exists for file in files) or any(file.differs(thorough=True) for file in edited)

    def _paths(self, packages: Iterable[Package]) -> set[Path]:
        return {file.path for package in packages for file in self._code_of(package)}

    def _attempt(self, verb: Verb, package: PackageRef, step: Message) -> bool:
        """Add a step to the plan, or else say why neither kept files nor an installer can take it."""
        self._handled.add(package.name)
        try:
            pin = self._reversal.pin_for(verb, package)
            is_kept = self._kept is not None and self._kept.can_carry_out(verb, pin, package)
            if not is_kept and (objection := objection_to(pin)):
                raise Unsafe(objection)
        except Unsafe as unsafe:
            self._limitations.append(say("cannot {step}: {reason}", step=step, reason=unsafe.message))
            self._is_whole = False
            return False
        self._reversal.pins[verb, package] = pin
        self._steps.append(say("{step}, from kept files", step=step) if is_kept and verb is not Verb.REMOVE else step)
        return True

    def _changes_outside_packages(self) -> Iterator[Message]:
        for change in changes_between(self._good, self._now):
            belongs_to_package = change.kind is ChangeKind.LIBRARY and self._good.libraries[change.what].owner
            if change.kind is not ChangeKind.PACKAGE and not belongs_to_package:
                yield verbatim(change)
