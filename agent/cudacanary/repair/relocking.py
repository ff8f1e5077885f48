"""Make a project's lock file agree with a repair, so that the next sync does not undo it."""

import functools
from collections.abc import Callable, Collection, Sequence

from msgspec import Struct

from cudacanary.history.kept.project_files import ProjectFiles
from cudacanary.installers.managers import Tooling
from cudacanary.installers.manifests import allowing, with_needs_of, with_requirement, without_requirement
from cudacanary.installers.resolving import InstallerRefused, run_installer
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.packages.versions import parse_range, without_label
from cudacanary.inventory.project.holds import read_holds
from cudacanary.inventory.project.lock import Lock, is_in_lock, out_of_step
from cudacanary.messages import Message, say
from cudacanary.model.culprits import Ecosystem
from cudacanary.model.fix import Action, Pin, Verb
from cudacanary.model.locks import Hold
from cudacanary.repair.edits import FileEdit, text_of
from cudacanary.repair.trials.project_copy import ProjectCopy, project_copy
from cudacanary.system.files.folders import Folders
from cudacanary.text import numbers_in


class Relocking(Struct, frozen=True):
    """Plans the changes to one project's files. Its methods raise CanaryError."""

    inventory: Inventory
    lock: Lock
    variables: dict[str, str]
    folders: Folders
    progress: Callable[[Message], None]

    @property
    def tooling(self) -> Tooling:
        return Tooling.for_installed_groups(self.inventory, self.lock)

    @property
    def _installed(self) -> dict[str, str]:
        return {package.name: package.version for package in self.inventory.packages.all}

    def for_actions(self, actions: Sequence[Action], culprits: Collection[str], reason: str | None) -> list[FileEdit]:
        """Return the edits that lock what the actions install. With a `reason`, each culprit that goes back is held."""
        locked = self.inventory.locked
        pins = [(each.verb, pin, each.beside.ecosystem) for each in actions for pin in each.pins]
        leaving = [pin.name for verb, pin, _ in pins if verb is Verb.REMOVE and pin.name in locked]
        coming = [(pin, ecosystem) for verb, pin, ecosystem in pins if verb in (Verb.INSTALL, Verb.RESTORE)]
        moving = [(pin, ecosystem) for pin, ecosystem in coming if pin.name in locked and not self._is_met(pin)]
        absent = [(pin, ecosystem) for pin, ecosystem in coming if pin.name not in locked and pin.name in culprits]
        absent = [(pin, ecosystem) for pin, ecosystem in absent if pin.name not in self._installed]
        if not (leaving or moving or absent):
            return []
        self.progress(say("locking on a copy of the project"))
        holds = [hold for hold in read_holds(self.inventory.hold_files) if hold.name not in dict(_named(moving))]
        bounds = {(pin.name, ecosystem): self._bound(pin) for pin, ecosystem in (*moving, *absent) if pin.versions}
        with project_copy(self.tooling, self.variables, self.folders, self.progress) as copy:
            copy.edit_manifest(lambda text: functools.reduce(without_requirement, leaving, text))
            copy.edit_manifest(lambda text: functools.reduce(_allowing, (pin for pin, _ in moving), text))
            copy.lock(copy.tooling.relock([pin.name for pin, _ in moving]), holds, bounds)
            holds += self._new_holds(moving, culprits, reason, copy) if reason else ()
            copy.lock(copy.tooling.relock(), holds)
            # A sync removes a package that the project needs and does not declare.
            if undeclared := [(pin, ecosystem) for pin, ecosystem in absent if pin.name not in copy.locked]:
                for pin, ecosystem in undeclared:
                    _require(copy, pin.name, ecosystem)
                copy.lock(copy.tooling.relock(), holds, bounds)
                copy.lock(copy.tooling.relock(), holds)
            return copy.edits()

    def for_kept_files(self, kept: ProjectFiles) -> list[FileEdit]:
        """Return the edits that bring back a kept lock file, and the parts of the manifest that it depends on."""
        lock, (file,) = self.lock, self.inventory.hold_files
        if lock.builds_in(kept.lock) == lock.builds_in(text_of(lock.file) or ""):
            return []
        manifest = with_needs_of(file, text_of(lock.manifest) or "", kept.manifest)
        return [*FileEdit.to(lock.manifest, manifest), *FileEdit.to(lock.file, kept.lock)]

    def refreshed(self) -> list[FileEdit]:
        """Return the edit that the manager would make to a lock file whose versions are right, if any.

        A lock file also records the project's own name and version, which an undo leaves as they are.
        """
        if self._passes_check():
            return []
        with project_copy(self.tooling, self.variables, self.folders, self.progress) as copy:
            copy.lock(copy.tooling.relock(), read_holds(self.inventory.hold_files))
            return copy.edits() if copy.locked == self.inventory.locked else []

    def pending(self) -> list[str]:
        """Return the packages that the next sync would install or change."""
        tooling, names = self.tooling, out_of_step(self.inventory.locked, self._installed)
        tooling.require_program()
        output = run_installer(
            tooling.dry_run() or tooling.check(), tooling.variables(self.variables), self.lock.folder
        )
        return list(dict.fromkeys([*names, *(tooling.would_install(output) if tooling.dry_run() else ())]))

    def _passes_check(self) -> bool:
        (tooling := self.tooling).require_program()
        try:
            run_installer(tooling.check(), tooling.variables(self.variables), self.lock.folder)
        except InstallerRefused:
            return False
        return True

    def _is_met(self, pin: Pin) -> bool:
        locked = self.inventory.locked
        if pin.version:
            return is_in_lock(locked, pin.name, pin.version)
        return any(parse_range(pin.versions).contains(each, prereleases=True) for each in locked[pin.name])

    def _bound(self, pin: Pin) -> str:
        """Return a bound for which the manager chooses a pin's version. An upper one leaves room for older Pythons."""
        if not pin.version:
            return pin.versions
        is_lower = all(numbers_in(each) > numbers_in(pin.version) for each in self.inventory.locked.get(pin.name, ()))
        return f"<={pin.version}" if is_lower and "+" not in pin.version else f"=={pin.version}"

    def _new_holds(
        self, moving: Sequence[tuple[Pin, Ecosystem]], culprits: Collection[str], reason: str, copy: ProjectCopy
    ) -> list[Hold]:
        locked = copy.locked
        versions = {pin.name: max(locked[pin.name], key=numbers_in) for pin, _ in moving if pin.name in locked}
        return holds_for(versions, dict(_named(moving)), culprits, reason, self.inventory)


def holds_for(
    versions: dict[str, str],
    ecosystems: dict[str, Ecosystem],
    culprits: Collection[str],
    reason: str,
    inventory: Inventory,
) -> list[Hold]:
    """Return a hold for each culprit that goes back to an earlier version, or else for the first package that does."""
    installed = {package.name: package.version for package in inventory.packages.all}
    earlier = [name for name, version in versions.items() if numbers_in(version) < numbers_in(installed.get(name, ""))]
    names = [name for name in earlier if name in culprits] or earlier[:1]
    return [Hold(name, without_label(versions[name]), reason, ecosystems[name]) for name in names]


def _named(pins: Sequence[tuple[Pin, Ecosystem]]) -> list[tuple[str, Ecosystem]]:
    return [(pin.name, ecosystem) for pin, ecosystem in pins]


def _allowing(text: str, pin: Pin) -> str:
    version = pin.version or (pin.versions.startswith("==") and pin.versions.removeprefix("=="))
    return allowing(text, pin.name, without_label(version)) if version else text


def _require(copy: ProjectCopy, name: str, ecosystem: Ecosystem) -> None:
    copy.edit_manifest(lambda text: with_requirement(copy.hold_file, text, name, ecosystem))
