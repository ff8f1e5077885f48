"""Choose the packages that a rollback restores, reinstalls or removes. Nothing is run here."""

import functools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from cudacanary.frameworks.registry import is_framework, recipes
from cudacanary.installers.tools import objection_to
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.catalog import is_nvidias
from cudacanary.inventory.packages import BINARY_NAME, Package
from cudacanary.messages import Message, listing, say, verbatim
from cudacanary.model.changes import Change, ChangeKind, changes_between, package_changes
from cudacanary.model.culprits import Ecosystem, PackageRef
from cudacanary.model.finding import Finding
from cudacanary.model.fix import Action, Pin, Verb
from cudacanary.model.snapshot import Snapshot
from cudacanary.remedies.going_back import Return, with_all_that_must_follow
from cudacanary.remedies.pins import as_installed
from cudacanary.remedies.safety import Claim, Unsafe, code_of, harmed_by_version, users_of
from cudacanary.system.files.disk import UNWATCHED

_RUNS_AT_START = re.compile(r".*\.pth|(site|user)customize\.py")


class KeptSource(Protocol):
    """What kept files can do without an installer."""

    def can_carry_out(self, verb: Verb, pin: Pin, package: PackageRef) -> bool: ...

    def has_other_files_of(self, package: PackageRef, *, edits_count: bool) -> bool:
        """Whether the same release was kept with other files, as one that has been compiled again is."""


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
        """`imported` names the packages that hold the modules which the import tests ask for."""
        self._good, self._now, self._errors, self._kept = good, now, errors, kept
        self._inventory, self._packages = inventory, inventory.packages
        roots = [package for package in self._packages.all if package.name in imported]
        self._reach = {*imported, *self._packages.dependencies(roots)}
        self._stack = {*good.stack, *(self._reach & {*good.wheels, *good.conda})}
        """What worked, and is to be as it was."""
        self._way = Return(good, inventory)
        self._handled: set[str] = set()
        self._is_whole = True
        self._steps: list[Message] = []
        self._beyond_reach: list[Message] = []
        self._code_of = functools.cache(code_of)

    def plan(self) -> Rollback:
        present = self._packages.visible
        unmoved = [package for package in present if self._good.release_of(package.ref) == package.release]
        added = [package for package in present if self._good.release_of(package.ref) is None]
        moved = [package for package in present if package not in unmoved and package not in added]
        stack = [package for package in unmoved if package.name in self._stack or self._is_accused(package)]
        wanted = [package.ref for package in moved if package.name in self._stack or self._is_accused(package)]
        going_back = {package.name for package in with_all_that_must_follow(wanted, self._good, self._packages)}
        returning = [package for package in moved if package.name in going_back and self._may_go_back(package, moved)]
        restored = [package for package in returning if self._restore(package.ref)]
        self._restore_the_lost()
        harmful = [p for p in added if self._did_harm(p, [*stack, *restored]) or self._would_be_stranded(p, restored)]
        # A patch by hand is meant. It is suspected only where no package has to go back or go.
        altered = [package for package in stack if self._is_altered(package, edits_count=not (self._steps or harmful))]
        outside = list(self._changes_outside_packages())
        if not (self._steps or harmful or altered or outside):
            harmful = [package for package in added if self._runs_at_start(package)]
        removed = self._remove(harmful, restored)
        disturbed, gone = self._paths([*restored, *harmful]), self._paths([*restored, *removed])
        for package in unmoved:
            if package in altered or self._paths([package]) & (disturbed if package in stack else gone):
                step = say("reinstall {package}", package=package)
                self._attempt(Verb.REINSTALL, package.ref, step)
        left = [change for change in package_changes(self._good, self._now) if change.what not in self._handled]
        return Rollback(
            steps=tuple(self._steps),
            actions=tuple(self._way.actions()),
            beyond_reach=(*self._beyond_reach, *outside),
            left=tuple(left),
            is_whole=self._is_whole,
        )

    def _harmed_by_return(self, package: Package) -> list[Claim]:
        return harmed_by_version(package, self._good.version_of(package.ref) or "", self._packages)

    def _would_be_stranded(self, package: Package, restored: Sequence[Package]) -> bool:
        """Whether a new add-on needs a release that is going, as one that came with a new framework does."""
        users = (user for each in restored for user, _ in self._harmed_by_return(each))
        return package.name in self._now.stack and package in users

    def _may_go_back(self, package: Package, moved: Collection[Package]) -> bool:
        """Whether no other package's need outweighs it. A user that has moved too goes back with it."""
        harmed = ((user, need) for user, need in self._harmed_by_return(package) if user not in moved)
        outsiders = [(user, need) for user, need in harmed if user.name not in (*self._stack, *self._now.stack)]
        if not outsiders:
            return True
        user, need = outsiders[0]
        is_imported = any(package.name in recipe.imported_requirements for recipe in recipes())
        if package.binaries or is_imported or is_framework(package.name) or self._is_accused(package):
            self._beyond_reach.append(say("{user} needs {need}, so it may stop working", user=user, need=need))
            return True
        self._beyond_reach.append(say("{user} needs {need}, so {name} stays", user=user, need=need, name=package.name))
        return False

    def _restore(self, package: PackageRef) -> bool:
        name, version = package.name, self._good.version_of(package)
        step = (
            say("restore {name} {version} from {present}", name=name, version=version, present=package.version)
            if package.version
            else say("restore {name} {version}", name=name, version=version)
        )
        return self._attempt(Verb.RESTORE, package, step)

    def _restore_the_lost(self) -> None:
        for ecosystem in Ecosystem:
            lost = self._good.releases(ecosystem).keys() - self._now.releases(ecosystem).keys()
            for name in sorted(lost & self._stack):
                self._restore(PackageRef(name, None, ecosystem))

    def _did_harm(self, package: Package, stack: list[Package]) -> bool:
        """Whether a new package is blamed, wrote over the stack's files, or is CUDA for a framework that is going."""
        came_with_framework = package.name in self._now.stack and is_nvidias(package.name)
        has_twin = any(r.is_own(package.name) and any(map(r.is_own, self._good.stack)) for r in recipes())
        if came_with_framework or has_twin or self._is_accused(package):
            return True
        own = {file.path: file.sha256 for file in self._code_of(package)}
        theirs = (file for other in stack for file in self._code_of(other) if file.path in own)
        return any(not file.sha256 or file.sha256 != own[file.path] for file in theirs)

    def _runs_at_start(self, package: Package) -> bool:
        """Whether it hooks into every start of Python. The user's own projects do too, but could not be put back."""
        hooks = (file.path for file in self._code_of(package) if _RUNS_AT_START.fullmatch(file.path.name))
        runs_code = any(path.suffix == ".py" or re.search(r"(?m)^import\s", UNWATCHED.text_of(path)) for path in hooks)
        return runs_code and package.name not in self._now.local

    def _remove(self, harmful: list[Package], restored: list[Package]) -> list[Package]:
        """Remove those that no package that stays needs, and return them."""
        going = list(harmful)

        def staying_users(package: Package) -> list[str]:
            users = users_of(package, self._packages)
            return [
                user.name for user in users if user not in (*going, *restored) and user.name not in self._good.stack
            ]

        while needed := next(filter(staying_users, going), None):
            self._beyond_reach.append(
                say(
                    "{package} stays installed, because {users} needs it",
                    package=needed,
                    users=listing(staying_users(needed)),
                )
            )
            going.remove(needed)
        return [p for p in going if self._attempt(Verb.REMOVE, p.ref, say("remove {package}", package=p))]

    def _is_accused(self, package: Package) -> bool:
        """Whether an error blames it, or was raised in one of its files."""
        if any(package.name in error.blamed_packages for error in self._errors):
            return True
        raised_in = {Path(error.evidence.raised_in) for error in self._errors if error.evidence.raised_in}
        return bool(raised_in) and any(file.path in raised_in for file in self._code_of(package))

    def _is_altered(self, package: Package, *, edits_count: bool) -> bool:
        """Whether a file is gone, or was written later and differs. Packagers patch some after recording them."""
        is_suspect = package.name in self._good.stack or self._is_accused(package)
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
            pin = self._way.pin_for(verb, package)
            is_kept = self._kept is not None and self._kept.can_carry_out(verb, pin, package)
            if not is_kept and (objection := objection_to(pin)):
                raise Unsafe(objection)
        except Unsafe as unsafe:
            self._beyond_reach.append(say("cannot {step}: {reason}", step=step, reason=unsafe.message))
            self._is_whole = False
            return False
        self._way.pins[verb, package] = pin
        self._steps.append(say("{step}, from kept files", step=step) if is_kept and verb is not Verb.REMOVE else step)
        return True

    def _changes_outside_packages(self) -> Iterator[Message]:
        for change in changes_between(self._good, self._now):
            is_a_packages = change.kind is ChangeKind.LIBRARY and self._good.libraries[change.what].owner
            if change.kind is not ChangeKind.PACKAGE and not is_a_packages:
                yield verbatim(change)
