"""Two packages install the same library, and the later one wins."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from cudacanary.checks.case import Case
from cudacanary.inventory.packages import Package
from cudacanary.loaders.trace import FaultKind, Library
from cudacanary.model.report import Finding, Severity


def check(case: Case) -> Iterator[Finding]:
    collisions: dict[tuple[Package, Package], list[Library]] = defaultdict(list)
    for library in case.files:
        claims = case.packages.claims(library.path)
        winner = case.packages.owner(library.path) if len(claims) > 1 else None
        won = next((record for record in claims if record.package is winner), None)
        if won and not won.differs(thorough=False):
            for lost in claims:
                if lost is not won and (lost.sha256 != won.sha256 or not lost.sha256):
                    collisions[won.package, lost.package].append(library)

    for (winner, loser), libraries in collisions.items():
        name = libraries[0].name
        if loser in case.stack and winner not in case.stack:
            case.blamed.update((winner, loser))
            yield _overwritten(case, winner, loser, libraries)
        elif winner is case.build.package and _displaced_a_twin(case, loser):
            case.settled = True
            title = f"{winner} overwrote {loser}, and lacks the CUDA {case.build.cuda} libraries that it needs"
            fix, detail = case.advisor.reclaim_files(loser, winner), f"Both packages install {case.build.folder}."
            yield case.finding("library-overwritten", title, case.claim(bool), [winner], fix, detail)
            return
        elif winner in case.stack and loser not in case.stack and type(winner) is type(loser):
            has_to_stay = winner is case.build.package and case.packages.dependents(loser.name, like=loser)
            yield case.verdict(
                "library-shared",
                Severity.NOTE if has_to_stay else Severity.WARNING,
                f"{loser} also claims {name}: upgrading or removing it will break {case.build.name}",
                f"The copy in {libraries[0].path.parent} is the right one, from {winner}.",
                [loser],
                case.advisor.reclaim_files(winner, loser),
            )


def _displaced_a_twin(case: Case, loser: Package) -> bool:
    """The framework's build for one CUDA was installed over its build for another, and does not load."""
    lacks_cuda = any(fault.kind in (FaultKind.MISSING, FaultKind.OTHER_CUDA) for fault in case.unexplained)
    return lacks_cuda and "cuda" in loser.name and bool(case.build.recipe.distributions.fullmatch(loser.name))


def _overwritten(case: Case, winner: Package, loser: Package, libraries: list[Library]) -> Finding:
    faults = case.claim_files(libraries)
    finding = case.finding(
        "library-overwritten",
        f"{winner} overwrote {libraries[0].name}, which {case.build.name} needs from {loser.name}",
        faults,
        [winner],
        case.advisor.reclaim_files(loser, winner),
        f"Both packages install it in {libraries[0].path.parent}.",
    )
    # The probe does not call every library, so its passing does not clear the wrong one.
    return finding if faults else replace(finding, step=None)
