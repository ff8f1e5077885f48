"""A package outside the frameworks' stacks was compiled for NumPy 1, and NumPy 2 is installed."""

from collections.abc import Iterator

from cudacanary.checks.explanation import Explanation, Remaining
from cudacanary.checks.facts import EnvironmentFacts
from cudacanary.frameworks.numpy_abi import is_built_for_numpy_1, numpy_2_in
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.packages import Package
from cudacanary.model.finding import Finding, Severity
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import Remedy, Satisfy, Wanted
from cudacanary.sentences import packages as say
from cudacanary.sentences.lists import listing
from cudacanary.text import numbers_in


def check(facts: EnvironmentFacts, remaining: Remaining) -> Iterator[Explanation]:
    if not (numpy := numpy_2_in(facts.inventory)) or numpy.name in remaining.accused:
        return
    users = (p for p in facts.packages.all if p.name not in facts.stack and p.binaries and p.may_require("numpy"))
    stale = [package for package in users if package.name not in remaining.accused and is_built_for_numpy_1(package)]
    before = facts.last_quiet.version_of(numpy.ref) if facts.last_quiet else None
    had_numpy_1 = before is not None and numbers_in(before) < (2,)
    if broken := [package for package in stale if had_numpy_1 and facts.was_there(package)]:
        yield _explain(numpy, broken, Severity.ERROR, [numpy], facts.put_back(numpy.ref))
    elif broken := [package for package in stale if facts.was_there(package) and package.name in facts.changed]:
        yield _explain(numpy, broken, Severity.ERROR, broken, facts.put_back(*(package.ref for package in broken)))
    elif stale:
        wanted = [package for package in stale if _is_imported_by_project(package, facts.inventory)]
        remedy = Satisfy((Wanted(numpy.name, "<2", (), numpy.ref),))
        yield _explain(numpy, wanted or stale, Severity.ERROR if wanted else Severity.NOTE, [numpy], remedy)


def _is_imported_by_project(package: Package, inventory: Inventory) -> bool:
    return any(
        each.is_wanted and inventory.modules.provider(each.dotted) is package for each in inventory.project.imports
    )


def _explain(
    numpy: Package, stale: list[Package], severity: Severity, culprits: list[Package], remedy: Remedy
) -> Explanation:
    message = say.FOR_NUMPY_1(len(stale), packages=listing(stale, 2), numpy=numpy)
    blamed, victims = tuple(package.ref for package in culprits), tuple(package.name for package in stale)
    return Explanation(Finding(Kind.NUMPY_ABI, severity, message, blamed, remedy, victims=victims))
