"""Turn the record of a smoke run into a finding, and into a few words for the report."""

from collections.abc import Iterator
from pathlib import Path

from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.project.sources import read_one
from cudacanary.messages import Message, Sentence, listing, one_line, say, verbatim
from cudacanary.model.culprits import Culprit, DriverRef, FileRef, PackageRef, VariableRef
from cudacanary.model.finding import Evidence, Finding, Kind, Severity
from cudacanary.model.remedies import Advice, PutBack, Remedy
from cudacanary.model.smoke import Ending, Harm, ProgramRecord, Regression
from cudacanary.model.snapshot import Snapshot

_DIFFERENCES_SHOWN, _VALUE_WIDTH = 3, 100
_KINDS = {
    Harm.FAILS: (Kind.RUN_FAILED, Severity.ERROR),
    Harm.LOSES_GPU: (Kind.RUN_LOST_GPU, Severity.ERROR),
    Harm.HANGS: (Kind.RUN_DIFFERS, Severity.WARNING),
    Harm.DIFFERS: (Kind.RUN_DIFFERS, Severity.WARNING),
}
_SILENT_CHANGES = {
    Harm.LOSES_GPU: Sentence("{name} no longer uses the GPU after the change to {culprits}"),
    Harm.HANGS: Sentence("{name} is much slower, or hangs, after the change to {culprits}"),
    Harm.DIFFERS: Sentence("{name} gives other results after the change to {culprits}"),
}


def finding_for(name: str, record: ProgramRecord, inventory: Inventory, state: Snapshot) -> Finding | None:
    run, regression = record.latest, record.regression
    where = [say("It stopped at {place}.", place=_place(*run.position[-1], inventory))] if run.position else []
    if not regression:
        return _note(name, record, where)
    changed = inventory.packages.changed_since(record.state)
    packages = tuple(changed[each] for each in regression.packages if each in changed)
    culprits = packages or _changes_to_the_machine(record.state, state)
    raised_in = run.failure.raised_in if run.failure else None
    details = [
        *(where if regression.harm in (Harm.FAILS, Harm.HANGS) else []),
        *_evidence(record, regression, inventory),
    ]
    details += [say("Raised in {file}", file=raised_in)] if raised_in else []
    kind, severity = _KINDS[regression.harm]
    title, remedy = _title(name, record, regression, culprits), _remedy(packages, record, regression)
    return Finding(
        kind, severity, title, culprits, remedy, tuple(details), Evidence(raised_in=raised_in), victims=(name,)
    )


def summary_of(name: str, record: ProgramRecord) -> Message:
    run = record.latest
    if run.ending is Ending.WELL:
        said = say("{name} ends well", name=name)
    elif run.ending is Ending.CUT_OFF:
        said = say("{name} still runs after {seconds} s", name=name, seconds=round(run.seconds))
    else:
        return say("{name} does not run to its end", name=name)
    return said if run.gpu_after is None else say("{result} on the GPU", result=said)


def _note(name: str, record: ProgramRecord, where: list[Message]) -> Finding | None:
    if not (failure := record.latest.failure):
        return None
    if record.latest.ending is Ending.STOPPED:
        title = say("The run of {name} was stopped: {error}", name=name, error=failure.message)
        why = say("Inside the fence it has no network and no display, and writes only in a mirror of its project.")
    else:
        title = say("{name} fails: {error}", name=name, error=failure.message)
        why = record.excuse or say("No change is known to be the cause. If it needs arguments, give them in `smoke`.")
    return Finding.note(Kind.RUN_FAILED, title, *where, why)


def _title(name: str, record: ProgramRecord, regression: Regression, culprits: tuple[Culprit, ...]) -> Message:
    names = listing(culprits if len(culprits) == 1 else (each.name for each in culprits), 2)
    if not (regression.harm is Harm.FAILS and (failure := record.latest.failure)):
        return _SILENT_CHANGES[regression.harm](name=name, culprits=names)
    if len(culprits) == 1 and isinstance(culprits[0], PackageRef) and culprits[0].version:
        return say("{culprit} broke {victims}: {error}", culprit=names, victims=name, error=failure.message)
    return say("The change to {culprits} broke {victims}: {error}", culprits=names, victims=name, error=failure.message)


def _evidence(record: ProgramRecord, regression: Regression, inventory: Inventory) -> Iterator[Message]:
    if failure := record.latest.failure:
        yield failure.message
    if regression.harm is Harm.HANGS:
        times = {"before": f"{record.baseline.seconds:.0f}", "now": f"{record.latest.seconds:.0f}"}
        yield say("It took {before} s before, and now it still runs after {now} s.", **times)
    for difference in regression.differences[:_DIFFERENCES_SHOWN]:
        file, _, line = difference.source.rpartition(":")
        if file and line.isdigit():
            yield say("{place} prints:", place=_place(file, int(line), inventory))
        else:
            yield say("It writes in {file}:", file=difference.source)
        yield say("before: {value}", value=_value(difference.before))
        yield say("now: {value}", value=_value(difference.now))
    if regression.was_tried_before:
        yield say("With today's project files and the earlier packages, this does not happen.")
    else:
        yield say("This did not happen when it last ran, and the project files that it reads are the same.")


def _value(text: str) -> Message:
    return one_line(verbatim(text), _VALUE_WIDTH) if text else say("nothing")


def _place(file: str, line: int, inventory: Inventory) -> Message:
    path = (inventory.project.folder or Path()) / file
    return read_one(path).place(path, line)


def _changes_to_the_machine(before: Snapshot, now: Snapshot) -> tuple[Culprit, ...]:
    variables = sorted({name for name, _ in before.variables.items() ^ now.variables.items()})
    libraries = [name for name, library in now.libraries.items() if before.libraries.get(name) != library]
    driver = [DriverRef(now.driver)] if before.driver != now.driver else []
    return (*driver, *map(VariableRef, variables)) or tuple(map(FileRef, libraries))


def _remedy(packages: tuple[PackageRef, ...], record: ProgramRecord, regression: Regression) -> Remedy:
    if packages:
        return PutBack(packages, record.state.packages_and_variables, are_suspects=not regression.is_narrowed)
    return Advice(say("Take that change back. `cudacanary history` shows what it was before."))
