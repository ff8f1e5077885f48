"""What a lock file means for a diagnosis: what its next sync would bring, and whether a fix would outlast that."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from cudacanary.installers.managers import Tooling
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.project.lock import is_in_lock, out_of_step
from cudacanary.messages import Sentence, listing, paragraph, say
from cudacanary.model.finding import Finding, Kind, Severity
from cudacanary.model.fix import Command, Fix, Verb
from cudacanary.model.locks import KnownSet
from cudacanary.model.snapshot import Snapshot
from cudacanary.system.processes.quoting import command_line


def lock_findings(inventory: Inventory, now: Snapshot, known: Sequence[KnownSet]) -> Iterator[Finding]:
    """Yield a warning if the lock file has a set of packages that failed before, or a note if it has an unknown one."""
    lock, locked, installed = inventory.lock, inventory.locked, now.versions
    if not lock or not (names := out_of_step(locked, installed)):
        return
    names.sort(key=lambda name: name not in now.direct)
    coming = listing((f"{name} {locked[name][-1]}" for name in names), 2)
    values = {"file": lock.file.name, "packages": coming, "sync": Tooling.of(inventory, lock).usual_sync}
    same = (each for each in known if each.versions.keys() >= set(names) and not out_of_step(locked, each.versions))
    if not (verdict := next(same, None)):
        command = command_line(["cudacanary", "try", inventory.environment.id])
        title = say("The next `{sync}` would install {packages}, which has not been tested", **values)
        yield Finding.note(Kind.LOCK_DIFFERS, title, say("To rehearse it on a copy: {command}", command=command))
    elif verdict.error:
        title = say("{file} now has {packages}, which failed here before", **values)
        advice = Sentence("Go back to the earlier {file} before the next `{sync}`, or run `cudacanary fix` after it.")
        details = (say("The error was: {title}", title=verdict.error),)
        yield Finding(Kind.LOCK_DIFFERS, Severity.WARNING, title, details=details, fix=Fix(advice(**values)))


def lasting(fix: Fix, inventory: Inventory) -> Fix:
    """Return a fix that says what it means for the lock file. If that has all the right versions, the fix is a sync."""
    lock, locked = inventory.lock, inventory.locked
    pins = [(action.verb, pin) for action in fix.actions if action.verb is not Verb.REINSTALL for pin in action.pins]
    if not lock or not any(pin.name in locked for _, pin in pins):
        return fix
    tooling, file = Tooling.of(inventory, lock), lock.file.name
    if all(verb is not Verb.REMOVE and is_in_lock(locked, pin.name, pin.version or "") for verb, pin in pins):
        sync = Sentence("The environment has left {file}, which is right, so `{sync}` does that.")
        summary = paragraph([fix.summary, sync(file=file, sync=tooling.usual_sync)])
        return replace(fix, summary=summary, commands=(Command(tooling.sync()),), needs_kept_files=fix.actions)
    also = say("`cudacanary fix` also changes {file}, or the next sync would undo this.", file=file)
    return replace(fix, summary=paragraph([fix.summary, also]))
