"""The commands that return a framework to the release that last worked."""

from dataclasses import replace

from cudacanary.checks.case import Case
from cudacanary.inventory.packages.conda import CondaPackage
from cudacanary.model.report import Fix


def moved_parts(case: Case) -> list[str]:
    """Its distributions that were there when it last worked, and have since changed or gone."""
    like, last_good = case.build.package, case.last_good
    if not like or not last_good:
        return []
    before = filter(case.build.recipe.is_own, last_good.conda if isinstance(like, CondaPackage) else last_good.wheels)
    now = {name: case.packages.installed(name, like=like) for name in before}
    return [name for name, package in now.items() if not package or case.advisor.has_moved(package)]


def way_back(case: Case) -> Fix | None:
    """With the add-ons and the compiled requirements that moved along. None if the framework has not moved."""
    like = case.build.package
    if not like or not (names := moved_parts(case)):
        return None
    users = [add_on.package for add_on in case.add_ons if add_on.links_framework]
    users += [user for package in case.build.packages for user, _ in case.packages.dependents(package.name, like=like)]
    imported = (case.packages.installed(name, like=like) for name in sorted(case.build.recipe.imported_requirements))
    along = (other for other in (*users, *imported) if other and type(other) is type(like) and other.binaries)
    return case.advisor.restore(list(dict.fromkeys(names + [p.name for p in along if case.advisor.has_moved(p)])), like)


def or_else(fix: Fix | None, advice: str) -> Fix:
    """The advice, as the second way out where there is a fix."""
    return replace(fix, summary=f"{fix.summary} Or {advice[:1].lower()}{advice[1:]}") if fix else Fix(advice)
