"""Divide a plan's actions between kept files and installers, and carry out those that kept files can serve."""

import contextlib
import email.parser
import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Self

from msgspec import Struct
from msgspec.structs import replace
from packaging.utils import canonicalize_name

from cudacanary.errors import CanaryError
from cudacanary.history.kept.index import KeptState
from cudacanary.history.kept.manifest import Manifest, PackageKey, source_of_bytecode
from cudacanary.history.kept.saver import StateSaver
from cudacanary.inventory.inventory import Inventory
from cudacanary.model.culprits import PackageRef
from cudacanary.model.fix import Action, Command, Fix, Pin, Verb
from cudacanary.remedies.plan import commands_for
from cudacanary.repair.edits import FileEdit
from cudacanary.repair.undo.restoration import Restoration
from cudacanary.repair.undo.swaps import edits_since
from cudacanary.system.files.disk import BINARY_NAME, UNWATCHED


class KeptPackages:
    """The packages that can be restored. Each can come from any kept state that worked and has the wanted release."""

    def __init__(self, saver: StateSaver, states: Iterable[KeptState]) -> None:
        """Read the manifests of `states`, which are sorted best first. Raises CanaryError."""
        store = saver.store()
        self._saver, self._prefix, self._pool = saver, saver.environment.prefix, store.pool
        self._manifests, self.present = list(map(store.manifest, dict.fromkeys(states))), saver.present()
        self._source_of = cache(self._best_state_with)

    @classmethod
    def that_worked(cls, saver: StateSaver, baseline: int | None) -> Self | None:
        """Use the kept states that worked, the baseline first. Return None if there are none or they are unreadable."""
        with contextlib.suppress(CanaryError):  # the packages can still be downloaded
            numbering = saver.store().numbering()
            if saver.limit and (states := list(filter(None, map(numbering.state, numbering.good_numbers(baseline))))):
                return cls(saver, states)
        return None

    def can_carry_out(self, verb: Verb, pin: Pin, beside: PackageRef) -> bool:
        """Return whether kept files can install or remove `pin` in the folder of the package `beside`."""
        key = PackageKey(pin.name, beside.ecosystem)
        now = self.present.packages.get(key)
        if (beside.site and not Path(beside.site).is_relative_to(self._prefix)) or (now and now.outside_link):
            return False
        if verb is Verb.REMOVE:
            return now is not None and now.is_listed
        return not pin.extras and self._source_of(key, pin.release) is not None

    def has_other_files_of(self, package: PackageRef, *, edits_count: bool) -> bool:
        key, present = PackageKey(package.name, package.ecosystem), self.present
        if key not in present.packages or not (source := self._source_of(key, present.packages[key].release)):
            return False
        edits = edits_since(source.without(source.packages.keys() - {key}), present, self._prefix)
        # A replaced binary does not count as an edit by the user.
        spared = {path for paths in edits.values() for path in paths if not (edits_count or BINARY_NAME.search(path))}
        paths = (path for path in source.packages[key].paths if not source_of_bytecode(path) and path not in spared)
        return any(path not in present.files or present.files[path].name != source.files[path].name for path in paths)

    def restoration(self, actions: Sequence[Action]) -> Restoration:
        """Return the `Restoration` that has the effect of these actions. All of them must pass `can_carry_out`."""
        removed = []
        sources: dict[PackageKey, Manifest] = {}
        for action in actions:
            for pin in action.pins:
                key = PackageKey(pin.name, action.beside.ecosystem)
                if action.verb is Verb.REMOVE:
                    removed.append(key)
                elif source := self._source_of(key, pin.release):
                    required = self._missing_requirements(key, source) if action.verb is Verb.INSTALL else []
                    sources |= dict.fromkeys([key, *required], source)
        target = self.present.without(removed)
        for manifest in reversed(self._manifests):
            target = target.with_packages_of(manifest, [key for key, source in sources.items() if source is manifest])
        return Restoration(self._saver, self.present, target, self._pool)

    def _missing_requirements(self, package: PackageKey, state: Manifest) -> list[PackageKey]:
        """Return a kept wheel's direct and indirect requirements that are missing. An installer would add these."""
        found = [package]
        for key in found:  # the loop appends to `found`
            for path in (path for path in state.packages[key].paths if path.endswith("METADATA")):
                text = UNWATCHED.text_of(Path(self._pool.path_of(state.files[path])))
                lines = email.parser.HeaderParser().parsestr(text).get_all("Requires-Dist", [])
                names = (re.split(r"[^\w.-]", line, maxsplit=1)[0] for line in lines if "extra ==" not in line)
                keys = {PackageKey(canonicalize_name(name), key.ecosystem) for name in names}
                found += (keys & state.packages.keys()) - self.present.packages.keys() - set(found)
        return found[1:]

    def _best_state_with(self, key: PackageKey, release: str | None) -> Manifest | None:
        """Return the best state that has this release of a package and needs no download to restore it."""
        for manifest in self._manifests:
            owner = manifest.packages.get(key)
            if not owner or owner.release != release or manifest.python != self.present.python:
                continue
            files = (manifest.files[path] for path in owner.paths if not source_of_bytecode(path))
            is_whole = all(map(self._pool.is_intact, files)) or self._was_only_edited(key, manifest)
            if is_whole and owner.is_listed and not owner.outside_link:
                return manifest
        return None

    def _was_only_edited(self, key: PackageKey, state: Manifest) -> bool:
        """Return whether the only changes to a package's kept files are user edits, which are restored with it."""
        target = self.present.with_packages_of(state, [key])
        return not Restoration(self._saver, self.present, target, self._pool).damaged


class Steps(Struct, frozen=True):
    """The steps of a repair: first restore kept files, then change the project's files, then run commands."""

    restoration: Restoration | None = None
    commands: tuple[Command, ...] = ()
    edits: tuple[FileEdit, ...] = ()

    @classmethod
    def of(cls, actions: Sequence[Action], inventory: Inventory, kept: KeptPackages | None) -> Self:
        """Use kept files wherever possible. Raises Unsafe if the rest needs an installer that must not run."""
        offline: list[Action] = []
        online: list[Action] = []
        for action in actions:
            own = tuple(pin for pin in action.pins if kept and kept.can_carry_out(action.verb, pin, action.beside))
            rest = tuple(pin for pin in action.pins if pin not in own)
            offline += [replace(action, pins=own)] if own else []
            online += [replace(action, pins=rest)] if rest else []
        return cls(kept.restoration(offline) if kept and offline else None, commands_for(online, inventory))

    @classmethod
    def of_fix(cls, fix: Fix, inventory: Inventory, kept: KeptPackages | None) -> Self:
        """Use kept files for all of a fix's commands or for none, since the commands depend on each other."""
        pins = [(action.verb, pin, action.beside) for action in fix.actions for pin in action.pins]
        if kept and pins and all(kept.can_carry_out(*each) for each in pins):
            steps = cls.of(fix.actions, inventory, kept)
            if steps.restoration and steps.restoration.swaps:
                return steps
        return cls(commands=fix.commands)

    @property
    def is_empty(self) -> bool:
        return not (self.restoration or self.commands or self.edits)
