"""Checks of environment variables that hide the GPU or bring in the wrong library."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from cudacanary.checks.facts import Explanation, Facts, MachineFacts, Remaining, from_faults
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.driver import INVALID_DEVICE, NO_DEVICE
from cudacanary.loaders.trace import Fault, Library, Trace
from cudacanary.messages import Sentence, listing, say
from cudacanary.model.culprits import Culprit, FileRef, VariableRef
from cudacanary.model.finding import Finding, Kind, Severity
from cudacanary.model.remedies import Advice, Remedy, RemoveFromVariable
from cudacanary.system.files.disk import real_path
from cudacanary.system.host import Variables

_VISIBLE_DEVICES = "CUDA_VISIBLE_DEVICES"
_SEPARATORS = {"LD_PRELOAD": "[ :]", "LD_LIBRARY_PATH": "[:;]"}


def hidden_gpus(facts: MachineFacts, remaining: Remaining) -> Iterator[Explanation]:
    """Report a CUDA_VISIBLE_DEVICES that hides every GPU."""
    value = facts.inventory.variables.get(_VISIBLE_DEVICES)
    if value is None or not facts.gpu_is_lost or facts.driver.init_code not in (0, NO_DEVICE, INVALID_DEVICE):
        return
    if value.partition(",")[0].strip() == "0":  # it would show the first GPU, so the fault is elsewhere
        return
    message = say("{variable}={value} hides every GPU", variable=_VISIBLE_DEVICES, value=value)
    finding = facts.lost_gpu(
        Kind.GPU_HIDDEN, message, RemoveFromVariable(_VISIBLE_DEVICES, (value,)), VariableRef(_VISIBLE_DEVICES)
    )
    severity = Severity.WARNING if value in ("", "-1") else Severity.ERROR  # people set these two on purpose
    yield Explanation(replace(finding, predicted=severity, outside_environment=True), is_final=True)


def platform_variable(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """Report a framework's own variable, such as JAX_PLATFORMS, that keeps it off a working GPU."""
    name = facts.build.recipe.platform_variable
    if not name or not facts.build.cuda or not facts.driver.usable:
        return
    value = facts.inventory.variables.get(name)
    if value and not {"cuda", "gpu"} & set(value.replace(" ", "").split(",")):
        template = Sentence("{variable}={value} keeps {framework} off the GPU")
        message = template(variable=name, value=value, framework=facts.build.name)
        remedy = RemoveFromVariable(name, (value,))
        yield Explanation(Finding(Kind.GPU_HIDDEN, Severity.WARNING, message, (VariableRef(name),), remedy))


def shadowed_library(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """Report a variable that makes the loader pick an incompatible copy of a library.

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
        if faults := [fault for fault in remaining.faults if _is_fixed(fault, variable, without)]:
            explanation = _explain_shadowing(facts, variable, entries, faults, without)
            remaining = remaining.after(explanation)
            yield explanation


def _found_by_variable(faults: Sequence[Fault]) -> list[Library]:
    """Return the suspect libraries that the loader found through a variable."""
    return [suspect for fault in faults for suspect in fault.suspects if suspect.place.variable]


def _entries(faults: Sequence[Fault]) -> list[tuple[str, str]]:
    return [(library.place.variable or "", library.place.entry or "") for library in _found_by_variable(faults)]


def _without(entry: str, variable: str, variables: Variables, inventory: Inventory) -> str:
    """Return a variable's value without one entry. Match real paths too: sys.path resolves PYTHONPATH's links."""
    separator = inventory.host.list_separator
    entries = re.split(_SEPARATORS.get(variable, separator), variables.get(variable, ""))
    return separator.join(other for other in entries if entry not in (other, str(real_path(other))))


def _is_fixed(fault: Fault, variable: str, without: Trace) -> bool:
    names = {suspect.name for suspect in _found_by_variable([fault]) if suspect.place.variable == variable}
    return bool(names) and not any(other.name in {*names, fault.name} for other in without.faults)


def _explain_shadowing(
    facts: Facts, variable: str, entries: list[str], faults: list[Fault], without: Trace
) -> Explanation:
    intruder = next(suspect for suspect in _found_by_variable(faults) if suspect.place.variable == variable)
    family = intruder.name.partition(".")[0]
    correct = next((library for library in without.libraries if library.name.partition(".")[0] == family), None)
    name, framework = intruder.name, facts.build.name
    found = f"{name} {intruder.version}" if intruder.version else say("the wrong {library}", library=name)
    message = say("{variable} makes {framework} load {found}", variable=variable, framework=framework, found=found)
    remedy: Remedy = RemoveFromVariable(variable, tuple(entries))
    details = []
    if correct:
        details.append(say("Without it, {file} loads.", file=correct.path))
        if owner := facts.owner_of(correct):
            template = Sentence("{variable} makes {framework} load {found} in place of {owner}")
            message = template(variable=variable, framework=framework, found=found, owner=owner)
        known = {fault.name for fault in facts.trace.faults}
        if lost := [fault.name for fault in without.faults if fault.name not in known]:
            template = Sentence("Put {folder} first in {variable}. {entries} has to stay for {library}.")
            advice = template(folder=correct.path.parent, variable=variable, entries=listing(entries), library=lost[0])
            remedy = Advice(advice)
    culprits: list[Culprit] = [VariableRef(variable), FileRef(str(intruder.path))]
    owners = [package.name for package in map(facts.owner_of, _found_by_variable(faults)) if package]
    return Explanation(from_faults(Kind.LIBRARY_SHADOWED, message, faults, culprits, remedy, *details), faults, owners)
