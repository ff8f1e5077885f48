"""The recipes of all frameworks, and which of them are installed."""

import functools
import importlib
from collections.abc import Iterator

from cudacanary.frameworks import FRAMEWORKS
from cudacanary.frameworks.recipe import Build, Recipe
from cudacanary.inventory.inventory import Inventory
from cudacanary.system.host import Host


def recipe_of(name: str) -> Recipe:
    recipe: Recipe = importlib.import_module(f"cudacanary.frameworks.{name}.recipe").RECIPE
    return recipe


@functools.cache
def recipes() -> list[Recipe]:
    return [recipe_of(name) for name in FRAMEWORKS]


def recipes_for(host: Host) -> list[Recipe]:
    return [recipe for recipe in recipes() if host.system in recipe.systems]


def is_framework(distribution: str) -> bool:
    return any(recipe.is_own(distribution) for recipe in recipes())


def find_builds(inventory: Inventory) -> list[Build]:
    """The copy of each framework that `import` finds. Where none has CUDA, also each library that has."""
    firsts = (next(copies_of(recipe, inventory), None) for recipe in recipes_for(inventory.host))
    builds = [build for build in firsts if build]
    if any(build.cuda for build in builds):
        return builds
    from cudacanary.frameworks.standalone.recipe import find_standalones

    return [*builds, *find_standalones(inventory)]


def copies_of(recipe: Recipe, inventory: Inventory) -> Iterator[Build]:
    """A framework's copies, in the order of sys.path."""
    return filter(None, (recipe.find(site, inventory) for site in inventory.sites))
