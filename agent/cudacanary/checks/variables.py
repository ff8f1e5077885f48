"""Checks of environment variables that hide the GPU or bring in the wrong library."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from cudacanary.checks.explanation import Explanation, Remaining, from_faults
from cudacanary.checks.facts import Facts, MachineFacts
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.driver import INVALID_DEVICE, NO_DEVICE
from cudacanary.loaders.trace import Fault, Library, Trace
from cudacanary.messages import listing, say
from cudacanary.model.culprits import Culprit, FileRef, VariableRef
from cudacanary.model.finding import Finding, Kind, Severity
from cudacanary.model.remedies import Advice, Remedy, RemoveFromVariable
from cudacanary.system.files.disk import real_path
from cudacanary.system.host import Variables

_NAME = "CUDA_VISIBLE_DEVICES"
_SEPARATORS = {"LD_PRELOAD": "[ :]", "LD_LIBRARY_PATH": "[:;]"}


def hidden_gpus(facts: MachineFacts, remaining: Remaining) -> Iterator[Explanation]:
    """CUDA_VISIBLE_DEVICES hides every GPU."""
    value = facts.inventory.variables.get(_NAME)
    if value is None or not facts.gpu_is_lost or facts.driver.init_code not in (0, NO_DEVICE, INVALID_DEVICE):
        return
    if value.partition(",")[0].strip() == "0":  # it would show the first GPU, so the fault is elsewhere
        return
    message = say("{variable}={value} hides every GPU", variable=_NAME, value=value)
    finding = facts.lost_gpu(Kind.GPU_HIDDEN, message, RemoveFromVariable(_NAME, (value,)), VariableRef(_NAME))
    severity = Severity.WARNING if value in ("", "-1") else Severity.ERROR  # people set these two on purpose
    yield Explanation(replace(finding, predicted=severity, outside_environment=True), is_final=True)


def platform_variable(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """A variable of the framework's own keeps it off a GPU that works."""
    name = facts.build.recipe.platform_variable
    if not name or not facts.build.cuda or not facts.driver.usable:
        return
    value = facts.inventory.variables.get(name)
    if value and not {"cuda", "gpu"} & set(value.replace(" ", "").split(",")):
        message = say(
            "{variable}={value} keeps {framework} off the GPU", variable=name, value=value, framework=facts.build.name
        )
        yield Explanation(
            Finding(
                Kind.GPU_HIDDEN, Severity.WARNING, message, (VariableRef(name),), RemoveFromVariable(name, (value,))
            )
        )


def shadowed_library(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """A variable makes the loader take a copy of a library that does not fit.

    A variable gets the blame only if the replay goes better without that entry.
    """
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
    found = (
        f"{intruder.name} {intruder.version}" if intruder.version else say("the wrong {library}", library=intruder.name)
    )
    message = say(
        "{variable} makes {framework} load {found}", variable=variable, framework=facts.build.name, found=found
    )
    remedy: Remedy = RemoveFromVariable(variable, tuple(entries))
    details = []
    if rightful:
        details.append(say("Without it, {file} loads.", file=rightful.path))
        if owner := facts.owner_of(rightful):
            message = say(
                "{variable} makes {framework} load {found} in place of {owner}",
                variable=variable,
                framework=facts.build.name,
                found=found,
                owner=owner,
            )
        known = {fault.name for fault in facts.trace.faults}
        if lost := [fault.name for fault in without.faults if fault.name not in known]:
            remedy = Advice(
                say(
                    "Put {folder} first in {variable}. {entries} has to stay for {library}.",
                    folder=rightful.path.parent,
                    variable=variable,
                    entries=listing(entries),
                    library=lost[0],
                )
            )
    culprits: list[Culprit] = [VariableRef(variable), FileRef(str(intruder.path))]
    owners = [package.name for package in map(facts.owner_of, _intruders(faults)) if package]
    return Explanation(from_faults(Kind.LIBRARY_SHADOWED, message, faults, culprits, remedy, *details), faults, owners)
