"""A copy that does not work comes before one that does on sys.path."""

from collections.abc import Iterator

from cudacanary.checks.explanation import Explanation, Remaining
from cudacanary.checks.facts import Facts
from cudacanary.frameworks.recipe import Build
from cudacanary.frameworks.registry import copies_of
from cudacanary.inventory.environment.syspath import SiteFolder
from cudacanary.inventory.packages import Package
from cudacanary.inventory.packages.versions import Requirement
from cudacanary.inventory.packages.wheels import Wheel
from cudacanary.loaders.trace import Trace
from cudacanary.model.culprits import Culprit, FileRef, PackageRef, VariableRef
from cudacanary.model.finding import Finding, Severity
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import Advice, Remedy, RemoveFromVariable, Uninstall
from cudacanary.sentences import packages as say
from cudacanary.sentences.message import Message

_OUTSIDE = ("PYTHONPATH", "user")


def check(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    build = facts.build
    if build.site.origin in _OUTSIDE and not _works(build, facts.trace):
        behind = next((copy for copy in copies_of(build.recipe, facts.inventory) if copy.site != build.site), None)
        if behind and _works(behind, facts.replay(behind, facts.inventory.variables)):
            bad = say.A_BROKEN(build=build) if build.cuda else say.A_CPU_ONLY(build=build)
            yield Explanation(_finding(build.site, build.ref, bad, behind, behind.site), is_final=True)
            return
    for package, requirement in _unusable_requirements(facts).items():
        if not isinstance(package, Wheel) or package.site.origin not in _OUTSIDE:
            continue
        copies = facts.packages.copies(package.name)
        if len(copies) > 1 and requirement.allows(copies[1].version):
            bad = say.UNUSABLE(package=package, framework=build.name)
            finding = _finding(package.site, package.ref, bad, copies[1].version, copies[1].site)
            yield Explanation(finding, packages=[package.name])


def _unusable_requirements(facts: Facts) -> dict[Package, Requirement]:
    """The installed packages whose version stops the framework, each with the requirement that it fails."""
    unusable = {breach.installed: breach.requirement for breach in facts.breaches if breach.installed}
    for name in sorted(facts.build.recipe.imported_requirements):
        dependency = facts.dependencies.get(name)
        if dependency and dependency.installed and dependency.falls_short:
            unusable.setdefault(dependency.installed, dependency.requirement)
    return unusable


def _finding(site: SiteFolder, package: PackageRef, bad: Message, good: object, behind: SiteFolder) -> Finding:
    place: Culprit
    remedy: Remedy
    if site.origin == "PYTHONPATH":
        message = say.PYTHONPATH_FIRST(bad=bad, good=good)
        place, remedy = VariableRef("PYTHONPATH"), RemoveFromVariable("PYTHONPATH", (str(site.path),))
    else:
        message = say.USER_SITE_FIRST(bad=bad, good=good)
        advice = say.REMOVE_FROM_USER_SITE(package=package)
        place, remedy = FileRef(str(site.path)), Uninstall(package, advice) if package.site else Advice(advice)
    detail = say.NEVER_REACHES(first=site.path, second=behind.path)
    return Finding(Kind.PACKAGE_SHADOWED, Severity.ERROR, message, (place, package), remedy, (detail,))


def _works(build: Build, trace: Trace) -> bool:
    return bool(build.cuda and build.module) and not build.lost_files and not trace.fails
