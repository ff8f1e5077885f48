"""Make a repair last: plan the changes to a project's own files, show them, and verify the result."""

import contextlib
from collections.abc import Callable, Collection, Sequence

from msgspec.structs import replace

from cudacanary.discovery.known import KnownEnvironment
from cudacanary.errors import CanaryError
from cudacanary.history.kept.index import KeptState
from cudacanary.history.kept.rescue import raising_cannot_keep, rescue
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.project import source_of
from cudacanary.inventory.project.lock import Lock
from cudacanary.messages import Message, Sentence, listing, say, verbatim
from cudacanary.model.fix import Action, Command, Fix, Pin, Verb
from cudacanary.model.locks import LockedVersions
from cudacanary.presentation.next_steps import NextStep
from cudacanary.remedies.plan import Plan
from cudacanary.remedies.safety import by_ecosystem
from cudacanary.repair.edits import FileEdit, holding, with_more_holds
from cudacanary.repair.relocking import Relocking, holds_for
from cudacanary.repair.steps import KeptPackages, Steps
from cudacanary.workflows.context import Context
from cudacanary.workflows.dialog import Tone

_MOVES_SHOWN = 6


class Lasting:
    """The part of one repair that concerns its project's lock file and its holds."""

    def __init__(self, context: Context, known: KnownEnvironment) -> None:
        self._context, self._known, self._dialog = context, known, context.dialog
        self.lock = context.inventory(known).lock
        self._problem: Message | None = None
        """Why the lock file could not be changed."""

    @property
    def variables(self) -> dict[str, str]:
        """The variables for an installer's command."""
        variables = self._context.variables
        return self._relocking(self.lock).tooling.variables(variables) if self.lock else variables

    def steps_for(
        self, fix: Fix, kept: KeptPackages | None, culprits: Collection[str], reason: str | None
    ) -> tuple[Fix, Steps]:
        """Return a fix with all that it takes to last, and its steps. With a `reason`, it holds the culprits."""
        inventory = self._context.inventory(self._known)
        if not (lock := self.lock):
            steps = Steps.of_fix(fix, inventory, kept)
            return fix, _with_holds(steps, fix, culprits, reason, inventory) if reason and not steps.is_empty else steps
        edits = self.edits_for(fix.actions, culprits, reason)
        if removals := _removal_of_orphans(_locked_after(edits, lock), fix.actions, inventory):
            whole = Plan(fix.summary, lambda: [*removals, *fix.actions]).as_fix(inventory)
            fix = (
                replace(fix, commands=whole.commands, needs_kept_files=whole.needs_kept_files) if whole.actions else fix
            )
        steps = Steps.of_fix(fix, inventory, kept)
        if steps.is_empty and edits:  # only the manager can install it
            steps = Steps(commands=(self.sync(),))
        return fix, replace(steps, edits=tuple(edits))

    def edits_for(self, actions: Sequence[Action], culprits: Collection[str], reason: str | None) -> list[FileEdit]:
        """Return the edits that lock what the actions install. If the manager cannot lock, remember why."""
        try:
            return self._relocking(self.lock).for_actions(actions, culprits, reason) if self.lock else []
        except CanaryError as error:
            self._problem = error.message
            return []

    def edits_for_state(self, state: KeptState, actions: Sequence[Action]) -> list[FileEdit]:
        """Return the edits that go with an undo: the files that were kept with the state, or else a new lock."""
        if self.lock and (kept := self._context.saver(self._known).store().project_files(state, self.lock)):
            return self._relocking(self.lock).for_kept_files(kept)
        return self.edits_for(actions, (), None)

    def sync(self) -> Command:
        assert self.lock
        return Command(self._relocking(self.lock).tooling.sync())

    def show(self, edits: Sequence[FileEdit]) -> None:
        for edit in edits:
            heading = say("It changes {path}:", path=edit.path)
            if self.lock and edit.path == self.lock.file:
                moves = _moves(edit, self.lock)
                heading = say("It changes {path}.", path=edit.path) if not moves else heading
                lines = [listing(moves.values(), _MOVES_SHOWN)] if moves else []
            else:
                lines = list(map(verbatim, edit.differences()))
            self._dialog.show(heading, Tone.HEADING, indent=2, copyable=True)
            for line in lines:
                self._dialog.show(line, indent=4, copyable=True)
        if self.lock and self._problem:
            problem = Sentence("{file} cannot be changed with it: {reason:clause}.")
            self._dialog.show(problem(file=self.lock.file.name, reason=self._problem), Tone.WARNING, indent=2)

    def write(self, edits: Sequence[FileEdit], before: KeptState | None) -> None:
        """Write the edits. A version of the project's files that no kept state has is rescued. Raises CanaryError."""
        for edit in edits:
            edit.require_unchanged()
        if self.lock:
            kept = before and self._context.saver(self._known).store().project_files(before, self.lock)
            texts = (None, kept.manifest, kept.lock) if kept else (None,)
            if unkept := {edit.path.name: str(edit.path) for edit in edits if edit.before not in texts}:
                with raising_cannot_keep():
                    copies = rescue(self._context.folders, self.lock.folder.name, unkept)
                self._dialog.show(copies.message, Tone.QUIET, copyable=True)
        for edit in edits:
            edit.write()

    def verify(self, steps: Steps, run: Callable[[Command], None], undo: NextStep) -> None:
        """Bring the environment up to the changed lock file, and say whether the next sync would change anything."""
        if not (lock := self.lock):
            return
        relocking = self._relocking(lock)
        sync, file = relocking.tooling.usual_sync, lock.file.name
        if self._problem:
            wrong = Sentence("{file} is still wrong, so the next `{sync}` would undo this.")
            self._dialog.show(wrong(file=file, sync=sync), Tone.WARNING)
            self._dialog.offer(undo)
            self._problem = None
            return
        try:
            pending = self._settled(lock, steps, run)
        except CanaryError as error:
            if steps.edits:
                unknown = Sentence("Could not check what the next `{sync}` would do: {reason:clause}.")
                self._dialog.show(unknown(sync=sync, reason=error.message), Tone.WARNING)
            return
        if pending:
            changes = Sentence("The next `{sync}` would change {packages}, as {file} asks.")
            self._dialog.show(changes(sync=sync, packages=listing(pending), file=file), Tone.WARNING)
        else:
            self._dialog.show(say("The next `{sync}` leaves it as it is.", sync=sync))

    def _settled(self, lock: Lock, steps: Steps, run: Callable[[Command], None]) -> list[str]:
        """Finish what the lock file's change has begun, and return the packages that a sync would still change."""
        with contextlib.suppress(CanaryError):
            if steps.edits and (refreshed := self._relocking(lock).refreshed()):
                for edit in refreshed:
                    edit.write()
        pending = self._relocking(lock).pending()
        moved = {name for edit in steps.edits if edit.path == lock.file for name in _moves(edit, lock)}
        # A sync must not revert what the user has installed by hand.
        is_stale = _has_stale_requirements(self._context.inventory(self._known))
        if steps.edits and (pending or is_stale) and moved.issuperset(pending):
            run(self.sync())
            return self._relocking(lock).pending()
        return pending

    def _relocking(self, lock: Lock) -> Relocking:
        def progress(doing: Message) -> None:
            self._dialog.show(doing, Tone.QUIET, indent=2)

        context = self._context
        return Relocking(context.inventory(self._known), lock, context.variables, context.folders, progress)


def _with_holds(steps: Steps, fix: Fix, culprits: Collection[str], reason: str, inventory: Inventory) -> Steps:
    """Add holds to a repair in an environment without a lock file."""
    pins = [(pin, each.beside.ecosystem) for each in fix.actions if each.verb is not Verb.REMOVE for pin in each.pins]
    versions = {pin.name: pin.version for pin, _ in pins if pin.version}
    holds = holds_for(versions, {pin.name: ecosystem for pin, ecosystem in pins}, culprits, reason, inventory)
    edits, commands = holding(inventory, with_more_holds(inventory, holds))
    return replace(steps, commands=(*steps.commands, *commands), edits=tuple(edits))


def _locked_after(edits: Sequence[FileEdit], lock: Lock) -> LockedVersions | None:
    return next((lock.versions_in(edit.after) for edit in edits if edit.path == lock.file), None)


def _removal_of_orphans(locked: LockedVersions | None, actions: Sequence[Action], inventory: Inventory) -> list[Action]:
    """Return the removal of the packages that a new lock file has dropped, unless the project imports them."""
    staying = {pin.name for each in actions for pin in each.pins} | {each.name for each in inventory.imported_packages}
    dropped = inventory.locked.keys() - locked.keys() - staying if locked else ()
    groups = by_ecosystem([package.ref for package in inventory.packages.visible if package.name in dropped])
    return [Action(Verb.REMOVE, tuple(Pin(each.name) for each in group), group[0]) for group in groups]


def _moves(edit: FileEdit, lock: Lock) -> dict[str, Message]:
    """Describe each package that an edit of the lock file moves. Those that leave come last."""
    before, after = lock.versions_in(edit.before or ""), lock.versions_in(edit.after)
    moves = {name: verbatim(f"{name} {each[-1]}") for name, each in after.items() if before.get(name) != each}
    return moves | {name: say("no {name}", name=name) for name in before if name not in after}


def _has_stale_requirements(inventory: Inventory) -> bool:
    """Return whether the project's own installed package asks for what its manifest no longer does."""
    packages = inventory.packages
    own = [wheel for wheel in packages.wheels.values() if source_of(wheel) == packages.locked_project]
    return any(not each.met for each in packages.dependencies(own).values() if each.needed_by in own)
