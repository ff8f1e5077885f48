"""How to ask an installer for exactly one build of a package. Each function raises Unsafe where that cannot be done."""

from cudacanary.frameworks.local_builds import how_to_build, is_built_here
from cudacanary.frameworks.registry import recipes
from cudacanary.inventory.packages import Package
from cudacanary.inventory.packages.conda import CondaPackage
from cudacanary.inventory.packages.installed import InstalledPackages
from cudacanary.inventory.packages.wheels import Wheel
from cudacanary.model.culprits import Ecosystem, PackageRef
from cudacanary.model.fix import Pin
from cudacanary.model.snapshot import CondaBuild, Snapshot
from cudacanary.remedies.safety import Unsafe
from cudacanary.sentences import remedies as say


def index_for(version: str) -> str | None:
    return next(filter(None, (recipe.index_for(version) for recipe in recipes())), None)


def wheel_pin(name: str, version: str, packages: InstalledPackages) -> Pin:
    if "+" in version and not index_for(version):
        raise Unsafe(say.NO_INDEX(name=name, version=version))
    installed = packages.wheels.get(name)
    # `==2.9.0` would take the installed 2.9.0+cpu for a match.
    operator = "===" if installed and installed.version.startswith(f"{version}+") else "=="
    return Pin(name, f"{operator}{version}", index_for(version))


def conda_pin(name: str, build: CondaBuild) -> Pin:
    return Pin(name, f"={build.version}={build.build}", build.channel or None)


def as_installed(package: Package, packages: InstalledPackages) -> Pin:
    if isinstance(package, CondaPackage):
        return conda_pin(package.name, package.recorded_build)
    if isinstance(package, Wheel) and not package.is_from_index and not index_for(package.version):
        raise Unsafe(say.CAME_FROM_A_FILE())
    if isinstance(package, Wheel) and is_built_here(package):
        raise Unsafe(how_to_build(package.name, package.version))
    return wheel_pin(package.name, package.version, packages)


def as_it_was(package: PackageRef, good: Snapshot, packages: InstalledPackages) -> Pin:
    """The pin for the release that a package had in a snapshot."""
    if package.ecosystem is Ecosystem.CONDA:
        return conda_pin(package.name, good.conda[package.name])
    version = good.wheels[package.name]
    if package.name in good.local and not index_for(version):
        raise Unsafe(say.WAS_LOCAL(name=package.name, version=version))
    if package.name in good.built_here:
        raise Unsafe(how_to_build(package.name, version))
    return wheel_pin(package.name, version, packages)
