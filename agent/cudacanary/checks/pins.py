"""How to ask an installer for exactly one build of a package."""

from cudacanary.frameworks import RECIPES
from cudacanary.installers.commands import NoSafeCommand, Pin
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.packages import Package
from cudacanary.inventory.packages.conda import CondaPackage
from cudacanary.inventory.packages.wheels import Wheel
from cudacanary.model.snapshot import CondaBuild


def index_for(version: str) -> str | None:
    return next(filter(None, (recipe.index_for(version) for recipe in RECIPES)), None)


def wheel_pin(name: str, version: str, inventory: Inventory) -> Pin:
    """Raises NoSafeCommand."""
    if "+" in version and not index_for(version):
        raise NoSafeCommand(f"No index is known for {name} {version}: install it from where it came.")
    installed = inventory.packages.wheels.get(name)
    # `==2.9.0` would take the installed 2.9.0+cpu for a match.
    operator = "===" if installed and installed.version.startswith(f"{version}+") else "=="
    return Pin(f"{name}{operator}{version}", index_for(version))


def conda_pin(name: str, build: CondaBuild) -> Pin:
    return Pin(f"{name}={build.version}={build.build}", build.channel or None)


def same_again(package: Package, inventory: Inventory) -> Pin:
    """Raises NoSafeCommand."""
    if isinstance(package, CondaPackage):
        return conda_pin(package.name, CondaBuild(package.version, package.build, package.channel))
    if isinstance(package, Wheel) and not package.is_from_index and not index_for(package.version):
        raise NoSafeCommand("It came from a file or a repository, so install it from there again.")
    return wheel_pin(package.name, package.version, inventory)
