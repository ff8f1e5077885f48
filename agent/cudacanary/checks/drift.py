"""Two packages of the stack do not work together, although their metadata may allow it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from packaging.specifiers import SpecifierSet

from cudacanary.checks.case import Case
from cudacanary.checks.way_back import way_back
from cudacanary.frameworks.recipe import Pairing
from cudacanary.inventory.packages import Package, Requirement
from cudacanary.inventory.packages.conda import CondaPackage
from cudacanary.inventory.packages.installed import Dependency
from cudacanary.loaders.trace import Fault
from cudacanary.model.report import Finding, Fix, Severity
from cudacanary.system.resources import table


@dataclass(frozen=True)
class Breach:
    pairing: Pairing
    requirement: Requirement
    installed: Package | None


def check(case: Case) -> Iterator[Finding]:
    for breach in breaches(case):
        pairing, installed = breach.pairing, breach.installed
        if installed in case.blamed or pairing.package in case.blamed:
            continue
        case.blamed.update(filter(None, [installed, *(case.build.parts if pairing.required else ())]))
        case.awaited.add(pairing.needs)
        found = f"{installed} is installed" if installed else f"{pairing.needs} is not installed"
        faults = case.claim(lambda fault: pairing.required or _lacks(fault, pairing))  # noqa: B023
        moved = case.advisor.has_moved(pairing.package) and not (installed and case.advisor.has_moved(installed))
        culprits = [installed or pairing.needs, pairing.package]
        finding = case.finding(
            "dependency-drift",
            f"{pairing.package} {pairing.why}, but {found}",
            faults,
            reversed(culprits) if moved else culprits,
            _undo(case, pairing.package) if moved else _confine(case, breach),
            f"It needs {pairing.needs}{pairing.allowed}.",
        )
        # An import can succeed all the same, so a passing probe disproves nothing.
        yield replace(finding, severity=Severity.ERROR, step=None)


def breaches(case: Case) -> Iterator[Breach]:
    for pairing in (*case.build.recipe.pairings(case.build), *_from_table(case)):
        packages, own = case.packages, case.dependencies.get(pairing.package.name)
        wheel = packages.wheels.get(pairing.needs)
        installed = packages.manager_of(wheel) if wheel else packages.conda.get(pairing.needs)
        requirement = Requirement(pairing.needs, SpecifierSet(pairing.allowed))
        if (own and not own.met and not own.too_new) or (pairing.unless and pairing.unless in case.inventory.variables):
            continue
        if pairing.symbol and not any(_lacks(fault, pairing) for fault in case.trace.faults):
            continue
        if not installed and not pairing.required:
            continue
        if not installed or not (requirement.allows(installed.version) or _conda_vouches(case, pairing, installed)):
            yield Breach(pairing, requirement, installed)


def _from_table(case: Case) -> Iterator[Pairing]:
    stack = {package.name: package for package in case.stack}
    stack |= {case.build.name: case.build.package} if case.build.package else {}
    for row in table("drift.toml")["rules"]:
        package = stack.get(row["package"])
        if (
            package
            and package.version[:1].isdigit()
            and Requirement("", SpecifierSet(row["versions"])).allows(package.version)
        ):
            yield Pairing(
                package, row["needs"], row["allowed"], row["why"], False, row.get("unless"), row.get("symbol")
            )


def _lacks(fault: Fault, pairing: Pairing) -> bool:
    return any(symbol.startswith(pairing.symbol) for symbol in fault.symbols) if pairing.symbol else False


def _conda_vouches(case: Case, pairing: Pairing, installed: Package) -> bool:
    """conda's packagers rebuild old releases for new neighbours, and record what each build accepts."""
    if pairing.symbol or not isinstance(pairing.package, CondaPackage):
        return False
    needs = [need for need in case.packages.requirements(pairing.package) if need.name == pairing.needs]
    return bool(needs) and all(need.allows(installed.version) for need in needs)


def _undo(case: Case, package: Package) -> Fix:
    back = way_back(case) if package in case.build.packages else None
    return back or case.advisor.restore([package.name], package)


def _confine(case: Case, breach: Breach) -> Fix:
    pairing, installed = breach.pairing, breach.installed
    narrowed = case.advisor.confine(installed, pairing.allowed) if installed and not pairing.required else None
    return narrowed or case.advisor.satisfy([Dependency(breach.requirement, installed or pairing.package, installed)])
