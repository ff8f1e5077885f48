"""A library is there, but the user may not read it, as after `sudo pip install` with a strict umask."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from cudacanary.checks.explanation import Explanation, Remaining, from_faults
from cudacanary.checks.facts import Facts
from cudacanary.loaders.trace import Fault, FaultKind
from cudacanary.model.culprits import FileRef
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import Advice
from cudacanary.sentences import libraries as say
from cudacanary.system.disk import denied_at


def check(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    faults_behind = defaultdict(list)
    for fault in remaining.of_kind(FaultKind.MISSING):
        if barrier := _barrier(facts, fault):
            faults_behind[barrier].append(fault)
    for barrier, faults in faults_behind.items():
        facts.inventory.disk.note(barrier)
        owners = [record.package.name for fault in faults for record in facts.packages.named(fault.name)]
        message, advice = say.UNREADABLE(name=faults[0].name), Advice(say.MAKE_READABLE(path=barrier))
        finding = from_faults(Kind.FILE_UNREADABLE, message, faults, [FileRef(str(barrier))], advice)
        yield Explanation(finding, faults, owners)


def _barrier(facts: Facts, fault: Fault) -> Path | None:
    """A closed folder on the search path may hold anything, so it counts only if the library is known to be in it."""
    places = [record.path for record in facts.packages.named(fault.name)]
    places += [suspect.path for suspect in fault.suspects if facts.inventory.disk.exists(suspect.path)]
    if before := facts.last_good.libraries.get(fault.name):
        places.append(Path(before.path))
    return next(filter(None, map(denied_at, places)), None)
