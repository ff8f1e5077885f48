"""The framework takes another CUDA's library than the one that it was built for."""

from collections.abc import Iterator

from cudacanary.checks.explanation import Explanation, Remaining, from_faults
from cudacanary.checks.facts import Facts
from cudacanary.loaders.trace import FaultKind
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import Advice
from cudacanary.sentences import libraries as say


def check(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    if not (faults := remaining.of_kind(FaultKind.OTHER_CUDA)):
        return
    build, library = facts.build, faults[0].suspects[0]
    message = say.LOADS_OTHER_CUDA(
        build=build, cuda=build.cuda, library=library.name, source=facts.owner_of(library) or library.path.parent
    )
    remedy = Advice(say.ONE_CUDA(framework=build.name, cuda=build.cuda))
    culprits = [build.ref, facts.packages.source_of(library.path)]
    yield Explanation(from_faults(Kind.CUDA_VERSION, message, faults, culprits, remedy), faults)
