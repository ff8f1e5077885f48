"""Two packages install the same library, and the later one wins."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from cudacanary.checks.explanation import Explanation, Remaining, from_faults
from cudacanary.checks.facts import Facts
from cudacanary.frameworks.recipe import Build
from cudacanary.inventory.packages import Package
from cudacanary.loaders.trace import FaultKind, Library
from cudacanary.model.finding import Finding, Severity
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import ReclaimFiles
from cudacanary.sentences import common
from cudacanary.sentences import libraries as say


def check(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    for (winner, loser), libraries in _collisions(facts).items():
        if loser in facts.stack and winner not in facts.stack:
            explanation = _overwritten(facts, winner, loser, libraries, remaining)
        elif winner is facts.build.package and _displaced_a_twin(facts, loser, remaining):
            yield _displaced(facts.build, loser, remaining)
            return
        elif winner in facts.stack and loser not in facts.stack and winner.ecosystem is loser.ecosystem:
            explanation = _shared(facts, winner, loser, libraries[0])
        else:
            continue
        remaining = remaining.after(explanation)
        yield explanation


def _collisions(facts: Facts) -> dict[tuple[Package, Package], list[Library]]:
    """The libraries that two packages have different copies of, by the one whose copy is there and the other."""
    collisions = defaultdict(list)
    for library in facts.files:
        claims = facts.packages.claims(library.path)
        winner = facts.owner_of(library) if len(claims) > 1 else None
        won = next((record for record in claims if record.package is winner), None)
        if won and not won.differs(thorough=False):
            for lost in claims:
                if lost is not won and (lost.sha256 != won.sha256 or not lost.sha256):
                    collisions[won.package, lost.package].append(library)
    return collisions


def _overwritten(
    facts: Facts, winner: Package, loser: Package, libraries: list[Library], remaining: Remaining
) -> Explanation:
    faults, library = remaining.suspecting(libraries), libraries[0]
    message = say.OVERWROTE(winner=winner, library=library.name, framework=facts.build.name, loser=loser.name)
    remedy, detail = ReclaimFiles(loser.ref, winner.ref), say.BOTH_INSTALL_IN(folder=library.path.parent)
    finding = from_faults(Kind.LIBRARY_OVERWRITTEN, message, faults, [winner.ref], remedy, detail)
    # The probe does not call every library, so its passing does not clear the wrong one.
    return Explanation(finding if faults else replace(finding, step=None), faults, [winner.name, loser.name])


def _displaced_a_twin(facts: Facts, loser: Package, remaining: Remaining) -> bool:
    """Whether the framework's build for one CUDA was installed over its build for another, and does not load."""
    lacks_cuda = any(fault.kind in (FaultKind.MISSING, FaultKind.OTHER_CUDA) for fault in remaining.faults)
    return lacks_cuda and "cuda" in loser.name and bool(facts.build.recipe.distributions.fullmatch(loser.name))


def _displaced(build: Build, loser: Package, remaining: Remaining) -> Explanation:
    message = say.OVERWROTE_TWIN(build=build, loser=loser, cuda=build.cuda)
    remedy, detail = ReclaimFiles(loser.ref, build.ref), common.BOTH_INSTALL(folder=build.folder)
    finding = from_faults(Kind.LIBRARY_OVERWRITTEN, message, remaining.faults, [build.ref], remedy, detail)
    return Explanation(finding, remaining.faults, is_final=True)


def _shared(facts: Facts, winner: Package, loser: Package, library: Library) -> Explanation:
    has_to_stay = winner is facts.build.package and facts.packages.dependents(loser.name, loser.ecosystem)
    message = say.ALSO_CLAIMS(loser=loser, library=library.name, framework=facts.build.name)
    remedy, detail = ReclaimFiles(winner.ref, loser.ref), say.RIGHT_COPY(folder=library.path.parent, winner=winner)
    severity = Severity.NOTE if has_to_stay else Severity.WARNING
    return Explanation(Finding(Kind.LIBRARY_SHARED, severity, message, (loser.ref,), remedy, (detail,)))
