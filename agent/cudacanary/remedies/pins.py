"""Create the pins that ask an installer for exactly one build of a package."""

from cudacanary.frameworks.local_builds import how_to_build, is_built_here
from cudacanary.frameworks.registry import recipes
from cudacanary.inventory.packages import Package
from cudacanary.inventory.packages.conda import CondaPackage
from cudacanary.inventory.packages.installed import InstalledPackages
from cudacanary.inventory.packages.wheels import Wheel
from cudacanary.messages import Message, say
from cudacanary.model.culprits import Ecosystem, PackageRef
from cudacanary.model.fix import Pin
from cudacanary.model.snapshot import CondaBuild, Snapshot


def index_for(version: str) -> str | None:
    return next(filter(None, (recipe.index_for(version) for recipe in recipes())), None)


def wheel_pin(name: str, version: str, packages: InstalledPackages, refusal: Message | None = None) -> Pin:
    if "+" in version and not index_for(version) and not refusal:
        refusal = say(
            "No index is known for {name} {version}: install it from where it came.", name=name, version=version
        )
    installed = packages.wheels.get(name)
    # `==2.9.0` would take the installed 2.9.0+cpu for a match.
    operator = "===" if installed and installed.version.startswith(f"{version}+") else "=="
    return Pin(name, f"{operator}{version}", index_for(version), release=version, refusal=refusal)


def conda_pin(name: str, build: CondaBuild) -> Pin:
    return Pin(name, f"={build.version}={build.build}", build.channel or None, release=build.release)


def as_installed(package: Package, packages: InstalledPackages) -> Pin:
    """Return the pin for the installed release."""
    if isinstance(package, CondaPackage):
        return conda_pin(package.name, package.recorded_build)
    refusal = None
    if isinstance(package, Wheel) and not package.is_from_index and not index_for(package.version):
        refusal = say("It came from a file or a repository, so install it from there again.")
    elif isinstance(package, Wheel) and is_built_here(package):
        refusal = how_to_build(package.name, package.version)
    return wheel_pin(package.name, package.version, packages, refusal)


def as_it_was(package: PackageRef, good: Snapshot, packages: InstalledPackages) -> Pin:
    """Return the pin for the release that a package had in a snapshot."""
    if package.ecosystem is Ecosystem.CONDA:
        return conda_pin(package.name, good.conda[package.name])
    name, version, refusal = package.name, good.wheels[package.name], None
    if name in good.local and not index_for(version):
        refusal = say(
            "{name} {version} was installed from a folder, a file or a repository.", name=name, version=version
        )
    elif name in good.built_here:
        refusal = how_to_build(name, version)
    return wheel_pin(name, version, packages, refusal)
