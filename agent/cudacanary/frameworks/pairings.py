"""Find violations of the requirements that no package metadata states."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct
from packaging.specifiers import SpecifierSet

from cudacanary.frameworks.extension import is_built_for_numpy_1, numpy_2_in
from cudacanary.frameworks.recipe import Build, Pairing
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.packages import Package
from cudacanary.inventory.packages.installed import Dependency, InstalledPackages
from cudacanary.inventory.packages.versions import Requirement
from cudacanary.loaders.trace import Fault
from cudacanary.messages import Sentence
from cudacanary.model.culprits import Ecosystem
from cudacanary.system.files.resources import table

# Keyed by the `why` of each row in config/drift.toml.
_DRIFT_REASONS = {
    "numpy-1": Sentence("{package} was built for NumPy 1"),
    "protobuf-3": Sentence("{package} has code that protobuf 4 refuses"),
    "mkl-symbol": Sentence("{package} needs a symbol that MKL 2024.1 removed"),
}


class Breach(Struct, frozen=True):
    """A `Pairing` that the installed packages violate."""

    pairing: Pairing
    requirement: Requirement
    installed: Package | None


def find_breaches(
    build: Build, dependencies: Mapping[str, Dependency], faults: Sequence[Fault], inventory: Inventory
) -> Iterator[Breach]:
    packages = inventory.packages
    for pairing in (
        *build.recipe.pairings(build, inventory),
        *_from_table(build, dependencies),
        *_numpy_1(build, dependencies, inventory),
    ):
        stated = dependencies.get(pairing.package.name)
        if stated and stated.falls_short:  # that package has to change anyway
            continue
        if pairing.unless and pairing.unless in inventory.variables:
            continue
        if pairing.symbol and not any(shows_in(pairing, fault) for fault in faults):
            continue
        installed = packages.managed(pairing.needs)
        requirement = Requirement(pairing.needs, SpecifierSet(pairing.allowed))
        if not installed:
            if pairing.required:
                yield Breach(pairing, requirement, None)
        elif not requirement.allows(installed.version) and not _conda_allows(pairing, installed, packages):
            yield Breach(pairing, requirement, installed)


def shows_in(pairing: Pairing, fault: Fault) -> bool:
    """Return whether a fault is about the missing symbol that identifies this `Pairing`."""
    return pairing.symbol is not None and any(symbol.startswith(pairing.symbol) for symbol in fault.symbols)


def _from_table(build: Build, dependencies: Mapping[str, Dependency]) -> Iterator[Pairing]:
    stack = {name: dependency.installed for name, dependency in dependencies.items()}
    stack |= {package.name: package for package in build.packages} | {build.name: build.package}
    for row in table("drift.toml")["rules"]:
        package, affected = stack.get(row["package"]), Requirement(row["package"], SpecifierSet(row["versions"]))
        if package and package.version[:1].isdigit() and affected.allows(package.version):
            why, unless, symbol = _DRIFT_REASONS[row["why"]], row.get("unless"), row.get("symbol")
            yield Pairing(package, row["needs"], row["allowed"], why, unless=unless, symbol=symbol)


def _numpy_1(build: Build, dependencies: Mapping[str, Dependency], inventory: Inventory) -> Iterator[Pairing]:
    if numpy_2_in(inventory):
        required = (each.installed for each in dependencies.values() if each.installed)
        for package in dict.fromkeys([*build.packages, *(each for each in required if each.may_require("numpy"))]):
            if package.name != "numpy" and is_built_for_numpy_1(package):
                yield Pairing(package, "numpy", "<2", _DRIFT_REASONS["numpy-1"], is_in_its_files=True)


def _conda_allows(pairing: Pairing, installed: Package, packages: InstalledPackages) -> bool:
    """Return whether conda's metadata allows the version. conda rebuilds old releases against new dependencies."""
    if pairing.symbol or pairing.is_in_its_files or pairing.package.ecosystem is not Ecosystem.CONDA:
        return False
    needs = [need for need in packages.requirements(pairing.package) if need.name == pairing.needs]
    return bool(needs) and all(need.allows(installed.version) for need in needs)
