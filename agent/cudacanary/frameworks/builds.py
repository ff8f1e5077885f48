"""Find the builds of frameworks and GPU libraries that are installed in an environment."""

from collections.abc import Iterator

from cudacanary.frameworks.recipe import Build, Recipe
from cudacanary.frameworks.registry import suggested_by
from cudacanary.frameworks.standalone.recipe import find_standalones
from cudacanary.inventory.inventory import Inventory


def find_builds(inventory: Inventory) -> list[Build]:
    """Return the copy of each framework that `import` finds. If none has CUDA, add the standalone GPU libraries."""
    names = [package.name for package in inventory.packages.all]
    names += (name for site in inventory.sites for name in inventory.disk.names_in(site.path))
    likely = (recipe for recipe in suggested_by(names) if inventory.host.system in recipe.systems)
    firsts = (next(copies_of(recipe, inventory), None) for recipe in likely)
    builds = [build for build in firsts if build]
    if any(build.cuda for build in builds):
        return builds
    return [*builds, *find_standalones(inventory)]


def copies_of(recipe: Recipe, inventory: Inventory) -> Iterator[Build]:
    """Yield a framework's copies in sys.path order."""
    return filter(None, (recipe.find(site, inventory) for site in inventory.sites))
