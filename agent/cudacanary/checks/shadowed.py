"""A variable makes the loader take a copy of a library that does not fit.

A variable gets the blame only if the replay goes better without that entry.
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from cudacanary.checks.case import Case
from cudacanary.loaders.trace import Fault, Library, Trace
from cudacanary.model.report import Finding, Fix
from cudacanary.system.host import Variables
from cudacanary.text import listing

_SEPARATORS = {"LD_PRELOAD": "[ :]", "LD_LIBRARY_PATH": "[:;]"}


def check(case: Case) -> Iterator[Finding]:
    intruders: list[Library] = []
    variables, without = case.inventory.variables, case.trace
    # Taking one entry away can uncover a second stale copy behind it.
    while intruder := next((s for s in _suspects(without.faults) if not _same_entry(s, intruders)), None):
        intruders.append(intruder)
        variables = _without(variables, intruder, case.inventory.host.list_separator)
        without = case.replay(case.build, variables)

    for variable in dict.fromkeys(intruder.place.variable or "" for intruder in intruders):
        faults = case.claim(lambda fault: _is_cured(fault, variable, without))  # noqa: B023
        if faults:
            entries = [i.place.entry or "" for i in intruders if i.place.variable == variable]
            yield _finding(case, variable, entries, faults, without)


def _suspects(faults: Sequence[Fault]) -> Iterator[Library]:
    return (suspect for fault in faults for suspect in fault.suspects if suspect.place.variable)


def _same_entry(library: Library, others: Sequence[Library]) -> bool:
    return any((o.place.variable, o.place.entry) == (library.place.variable, library.place.entry) for o in others)


def _without(variables: Variables, intruder: Library, separator: str) -> Variables:
    variable, entry = intruder.place.variable or "", intruder.place.entry or ""
    entries = re.split(_SEPARATORS.get(variable, separator), variables.get(variable, ""))
    kept = [other for other in entries if entry not in (other, os.path.realpath(other))]
    return {**variables, variable: separator.join(kept)}


def _is_cured(fault: Fault, variable: str, without: Trace) -> bool:
    names = {suspect.name for suspect in _suspects([fault]) if suspect.place.variable == variable}
    return bool(names) and not any(other.name in {*names, fault.name} for other in without.faults)


def _finding(case: Case, variable: str, entries: list[str], faults: list[Fault], without: Trace) -> Finding:
    intruder = next(suspect for suspect in _suspects(faults) if suspect.place.variable == variable)
    family = intruder.name.partition(".")[0]
    rightful = next((library for library in without.libraries if library.name.partition(".")[0] == family), None)
    owner = case.packages.owner(rightful.path) if rightful else None
    case.blamed.update(filter(None, (case.packages.owner(suspect.path) for suspect in _suspects(faults))))

    found = f"{intruder.name} {intruder.version}" if intruder.version else f"the wrong {intruder.name}"
    title = f"{variable} makes {case.build.name} load {found}" + (f" in place of {owner}" if owner else "")
    fix = removal_advice(case, variable, entries)
    known = {fault.name for fault in case.trace.faults}
    if rightful and (lost := [fault.name for fault in without.faults if fault.name not in known]):
        fix = Fix(f"Put {rightful.path.parent} first in {variable}. {listing(entries)} has to stay for {lost[0]}.")
    detail = f"Without it, {rightful.path} loads." if rightful else ""
    finding = case.finding("library-shadowed", title, faults, [variable, intruder.path], fix, detail)
    return replace(finding, machine_wide=True)


def removal_advice(case: Case, variable: str, entries: Sequence[str]) -> Fix:
    """No command can change another process's variables, so this says where the change is made."""
    summary = f"Remove {listing(entries)} from {variable}, then open a new terminal."
    if source := case.inventory.source_of(variable, entries[0]):
        summary += f" It is set in {source.place}" + (f": {source.text}" if source.text else ".")
    return Fix(summary)
