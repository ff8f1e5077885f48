"""The recipes of all frameworks, and which of them are installed."""

import functools
import importlib
from collections.abc import Iterable, Iterator

from cudacanary.frameworks import FRAMEWORKS
from cudacanary.frameworks.recipe import Build, Recipe
from cudacanary.inventory.inventory import Inventory
from cudacanary.system.host import Host

# The one distribution whose name does not hold its framework's.
_OTHER_NAMES = {"tensorflow": "tf-nightly"}


def recipe_of(name: str) -> Recipe:
    recipe: Recipe = importlib.import_module(f"cudacanary.frameworks.{name}.recipe").RECIPE
    return recipe


@functools.cache
def recipes() -> list[Recipe]:
    return [recipe_of(name) for name in FRAMEWORKS]


def recipes_for(host: Host) -> list[Recipe]:
    return [recipe for recipe in recipes() if host.system in recipe.systems]


def is_framework(distribution: str) -> bool:
    return any(recipe.is_own(distribution) for recipe in _suggested_by([distribution]))


def _suggested_by(names: Iterable[str]) -> list[Recipe]:
    """The recipes that packages or folders of these names could belong to. Only they are loaded."""
    text = " ".join(names).lower()
    return [recipe_of(name) for name in FRAMEWORKS if name in text or _OTHER_NAMES.get(name, name) in text]


def find_builds(inventory: Inventory) -> list[Build]:
    """The copy of each framework that `import` finds. Where none has CUDA, also each library that has."""
    names = [package.name for package in inventory.packages.all]
    names += (name for site in inventory.sites for name in inventory.disk.names_in(site.path))
    likely = (recipe for recipe in _suggested_by(names) if inventory.host.system in recipe.systems)
    firsts = (next(copies_of(recipe, inventory), None) for recipe in likely)
    builds = [build for build in firsts if build]
    if any(build.cuda for build in builds):
        return builds
    from cudacanary.frameworks.standalone.recipe import find_standalones

    return [*builds, *find_standalones(inventory)]


def copies_of(recipe: Recipe, inventory: Inventory) -> Iterator[Build]:
    """A framework's copies, in the order of sys.path."""
    return filter(None, (recipe.find(site, inventory) for site in inventory.sites))
