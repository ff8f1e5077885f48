"""A variable makes the loader take a copy of a library that does not fit.

A variable gets the blame only if the replay goes better without that entry.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from cudacanary.checks.explanation import Explanation, Remaining, from_faults
from cudacanary.checks.facts import Facts
from cudacanary.inventory.inventory import Inventory
from cudacanary.loaders.trace import Fault, Library, Trace
from cudacanary.model.culprits import Culprit, FileRef, VariableRef
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import Advice, Remedy, RemoveFromVariable
from cudacanary.sentences import libraries as say
from cudacanary.sentences.lists import listing
from cudacanary.system.disk import real_path
from cudacanary.system.host import Variables

_SEPARATORS = {"LD_PRELOAD": "[ :]", "LD_LIBRARY_PATH": "[:;]"}


def check(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    stale: dict[str, list[str]] = defaultdict(list)
    variables, without = facts.inventory.variables, facts.trace
    # Taking one entry away can uncover a second stale copy behind it.
    while found := next((pair for pair in _entries(without.faults) if pair[1] not in stale[pair[0]]), None):
        variable, entry = found
        stale[variable].append(entry)
        variables = {**variables, variable: _without(entry, variable, variables, facts.inventory)}
        without = facts.replay(facts.build, variables)
    for variable, entries in stale.items():
        if faults := [fault for fault in remaining.faults if _is_cured(fault, variable, without)]:
            explanation = _explain(facts, variable, entries, faults, without)
            remaining = remaining.after(explanation)
            yield explanation


def _intruders(faults: Sequence[Fault]) -> list[Library]:
    """The suspects that a variable led the loader to."""
    return [suspect for fault in faults for suspect in fault.suspects if suspect.place.variable]


def _entries(faults: Sequence[Fault]) -> list[tuple[str, str]]:
    return [(library.place.variable or "", library.place.entry or "") for library in _intruders(faults)]


def _without(entry: str, variable: str, variables: Variables, inventory: Inventory) -> str:
    """A variable's value without one entry. sys.path has PYTHONPATH's entries with their links followed."""
    separator = inventory.host.list_separator
    entries = re.split(_SEPARATORS.get(variable, separator), variables.get(variable, ""))
    return separator.join(other for other in entries if entry not in (other, str(real_path(other))))


def _is_cured(fault: Fault, variable: str, without: Trace) -> bool:
    names = {suspect.name for suspect in _intruders([fault]) if suspect.place.variable == variable}
    return bool(names) and not any(other.name in {*names, fault.name} for other in without.faults)


def _explain(facts: Facts, variable: str, entries: list[str], faults: list[Fault], without: Trace) -> Explanation:
    intruder = next(suspect for suspect in _intruders(faults) if suspect.place.variable == variable)
    family = intruder.name.partition(".")[0]
    rightful = next((library for library in without.libraries if library.name.partition(".")[0] == family), None)
    found = f"{intruder.name} {intruder.version}" if intruder.version else say.THE_WRONG(library=intruder.name)
    message = say.MAKES_LOAD(variable=variable, framework=facts.build.name, found=found)
    remedy: Remedy = RemoveFromVariable(variable, tuple(entries))
    details = []
    if rightful:
        details.append(say.WITHOUT_IT(file=rightful.path))
        if owner := facts.owner_of(rightful):
            message = say.MAKES_LOAD_INSTEAD(variable=variable, framework=facts.build.name, found=found, owner=owner)
        known = {fault.name for fault in facts.trace.faults}
        if lost := [fault.name for fault in without.faults if fault.name not in known]:
            remedy = Advice(
                say.PUT_FIRST(folder=rightful.path.parent, variable=variable, entries=listing(entries), library=lost[0])
            )
    culprits: list[Culprit] = [VariableRef(variable), FileRef(str(intruder.path))]
    owners = [package.name for package in map(facts.owner_of, _intruders(faults)) if package]
    return Explanation(from_faults(Kind.LIBRARY_SHADOWED, message, faults, culprits, remedy, *details), faults, owners)
