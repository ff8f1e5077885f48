"""A library of the framework or of an add-on asks for an executable stack, which newer C libraries refuse."""

from collections.abc import Iterator

from msgspec.structs import replace

from cudacanary.checks.explanation import Explanation, Remaining, from_faults
from cudacanary.checks.facts import Facts
from cudacanary.loaders.trace import Fault, FaultKind
from cudacanary.model.finding import Finding
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import Advice
from cudacanary.sentences import libraries as say


def check(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    if faults := remaining.of_kind(FaultKind.EXECUTABLE_STACK):
        yield Explanation(_finding(facts, faults), faults)
    for add_on, loads in facts.add_on_loads:
        if faults := [fault for load in loads for fault in load.faults if fault.kind is FaultKind.EXECUTABLE_STACK]:
            # The framework's probe says nothing about an add-on.
            yield Explanation(replace(_finding(facts, faults), step=None), packages=[add_on.package.name])


def _finding(facts: Facts, faults: list[Fault]) -> Finding:
    library = faults[0].suspects[0]
    owner = facts.owner_of(library)
    message = say.EXECUTABLE_STACK(culprit=owner or library.name)
    remedy = Advice(say.CLEAR_EXECSTACK(name=owner.name if owner else library.name, file=library.path))
    return from_faults(Kind.EXECUTABLE_STACK, message, faults, [facts.packages.source_of(library.path)], remedy)
