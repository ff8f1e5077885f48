"""Checks of what a change has done to the packages around the frameworks."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from cudacanary.checks.facts import EnvironmentFacts, Explanation, Remaining
from cudacanary.frameworks.add_ons import cublas_opened_by, read_binaries
from cudacanary.frameworks.extension import is_built_for_numpy_1, numpy_2_in
from cudacanary.frameworks.local_builds import how_to_build
from cudacanary.frameworks.standalone import Row, rows
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.packages import Package
from cudacanary.inventory.packages.installed import Dependency
from cudacanary.inventory.packages.versions import Requirement
from cudacanary.messages import listing, say, say_plural
from cudacanary.model.culprits import PackageRef
from cudacanary.model.finding import Finding, Kind, Severity
from cudacanary.model.remedies import Advice, PutBack, Reinstall, Remedy, Satisfy, Wanted
from cudacanary.system.files.disk import BINARY_NAME
from cudacanary.text import numbers_in


def lost_files(facts: EnvironmentFacts, remaining: Remaining) -> Iterator[Explanation]:
    """Report packages that lost code files listed in their RECORD during an install."""
    if not facts.changed:
        return
    for wheel in facts.packages.wheels.values():
        if wheel.name in remaining.accused or facts.packages.manager_of(wheel) is not wheel:
            continue
        # An unchanged package loses files only if one that shares them is removed, which takes whole modules too.
        if wheel.name not in facts.changed and not wheel.lacks_a_module:
            continue
        if not (lost := wheel.lost_code()):
            continue
        file = lost[0].relative_to(wheel.site.path)
        message = say_plural(
            "An install took away {file}, which {package} needs",
            "An install took away {count} files of {package}, such as {file}",
            len(lost),
            package=wheel,
            file=file,
        )
        is_broken = wheel.lacks_a_module or any(BINARY_NAME.search(path.name) for path in lost)
        severity = Severity.ERROR if is_broken else Severity.WARNING
        detail = say("Removing or upgrading a package deletes the files that it shares with another.")
        yield Explanation(
            Finding(
                Kind.FILES_LOST, severity, message, (wheel.ref,), Reinstall(wheel.ref), (detail,), victims=(wheel.name,)
            )
        )


def lost_cuda_support(facts: EnvironmentFacts, remaining: Remaining) -> Iterator[Explanation]:
    """Report packages that lost CUDA support, through damage or a rebuild without the CUDA flags."""
    good = facts.last_good
    for package in facts.packages.all:
        if not good or package.name not in good.cuda_packages or package.name in remaining.accused:
            continue
        binaries = read_binaries(package, facts.inventory)
        opens_cublas = (cublas_opened_by(path, links) for path, links in binaries.needs.items())
        if binaries.for_cuda or rows().get(package.name, Row()).opens or any(opens_cublas):
            continue
        remedy: Remedy
        if binaries.damaged:
            kind = Kind.ADD_ON_DAMAGED
            message = say("{file} of {package} is missing or damaged", file=binaries.damaged[0].name, package=package)
            remedy = Reinstall(package.ref)
        else:
            kind = Kind.CUDA_SUPPORT_LOST
            message = say("{package} replaced a build with CUDA, so it now runs on the CPU", package=package)
            remedy = PutBack((package.ref,), good.packages_and_variables)
            if good.release_of(package.ref) == package.release or package.name in good.built_here:
                remedy = Advice(how_to_build(package.name, package.version))
        yield Explanation(Finding(kind, Severity.ERROR, message, (package.ref,), remedy, victims=(package.name,)))


def built_for_old_numpy(facts: EnvironmentFacts, remaining: Remaining) -> Iterator[Explanation]:
    """Report packages outside the frameworks' stacks that were compiled for NumPy 1, when NumPy 2 is installed."""
    if not (numpy := numpy_2_in(facts.inventory)) or numpy.name in remaining.accused:
        return
    users = (p for p in facts.packages.all if p.name not in facts.stack and p.binaries and p.may_require("numpy"))
    stale = [package for package in users if package.name not in remaining.accused and is_built_for_numpy_1(package)]
    before = facts.last_quiet.version_of(numpy.ref) if facts.last_quiet else None
    had_numpy_1 = before is not None and numbers_in(before) < (2,)
    if broken := [package for package in stale if had_numpy_1 and facts.was_there(package)]:
        yield _explain_numpy_abi(numpy, broken, Severity.ERROR, [numpy], facts.put_back(numpy.ref))
    elif broken := [package for package in stale if facts.was_there(package) and package.name in facts.changed]:
        yield _explain_numpy_abi(
            numpy, broken, Severity.ERROR, broken, facts.put_back(*(package.ref for package in broken))
        )
    elif stale:
        wanted = [package for package in stale if _is_imported_by_project(package, facts.inventory)]
        remedy = Satisfy((Wanted(numpy.name, "<2", (), numpy.ref),))
        yield _explain_numpy_abi(numpy, wanted or stale, Severity.ERROR if wanted else Severity.NOTE, [numpy], remedy)


def newly_unmet_requirements(facts: EnvironmentFacts, remaining: Remaining) -> Iterator[Explanation]:
    """Report requirements that a change left unmet. Many such packages still work, so this is only a warning."""
    by_culprit = defaultdict(list)
    for user in facts.packages.all if facts.changed else ():
        if not facts.was_there(user) or user.name in facts.stack or user.name in remaining.accused:
            continue
        for need in facts.packages.requirements(user):
            installed = facts.packages.installed(need.name, user.ecosystem)
            is_met = installed and need.allows(installed.version)
            if not is_met and need.name not in remaining.accused and (culprit := _culprit(facts, user, need)):
                by_culprit[culprit].append((user, Dependency(need, user, installed)))
    for culprit, unmet in by_culprit.items():
        first, *others = (dependency.complaint(user) for user, dependency in unmet)
        message = say("{first} (and {count} more)", first=first, count=len(others)) if others else first
        details = [say("Also: {title}.", title=other) for other in others]
        details.append(say("Many such pairs work all the same. An import test tells."))
        remedy, users = facts.put_back(culprit), tuple(dict.fromkeys(user.name for user, _ in unmet))
        finding = Finding(Kind.REQUIREMENT_BROKEN, Severity.WARNING, message, (culprit,), remedy, tuple(details))
        yield Explanation(replace(finding, victims=users))


def _is_imported_by_project(package: Package, inventory: Inventory) -> bool:
    imports = inventory.project.imports
    return any(each.is_wanted and inventory.modules.provider(each.dotted) is package for each in imports)


def _explain_numpy_abi(
    numpy: Package, stale: list[Package], severity: Severity, culprits: list[Package], remedy: Remedy
) -> Explanation:
    message = say_plural(
        "{packages} was built for NumPy 1, but {numpy} is installed",
        "{packages} were built for NumPy 1, but {numpy} is installed",
        len(stale),
        packages=listing(stale, 2),
        numpy=numpy,
    )
    blamed, victims = tuple(package.ref for package in culprits), tuple(package.name for package in stale)
    return Explanation(Finding(Kind.NUMPY_ABI, severity, message, blamed, remedy, victims=victims))


def _culprit(facts: EnvironmentFacts, user: Package, need: Requirement) -> PackageRef | None:
    """Return the package whose change broke the requirement, or None if the requirement was already unmet."""
    before = facts.last_quiet and facts.last_quiet.version_of(PackageRef(need.name, None, user.ecosystem))
    return facts.changed.get(need.name if before and need.allows(before) else user.name)
