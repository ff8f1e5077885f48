"""Look up each framework's `Recipe`."""

import functools
import importlib
from collections.abc import Iterable

from cudacanary.frameworks import FRAMEWORKS
from cudacanary.frameworks.recipe import Recipe
from cudacanary.system.host import Host

# The only distribution whose name does not contain its framework's name.
_OTHER_NAMES = {"tensorflow": "tf-nightly"}


def recipe_of(name: str) -> Recipe:
    recipe: Recipe = importlib.import_module(f"cudacanary.frameworks.{name}").RECIPE
    return recipe


@functools.cache
def recipes() -> list[Recipe]:
    return [recipe_of(name) for name in FRAMEWORKS]


def recipes_for(host: Host) -> list[Recipe]:
    return [recipe for recipe in recipes() if host.system in recipe.systems]


def is_framework(distribution: str) -> bool:
    return any(recipe.is_own(distribution) for recipe in suggested_by([distribution]))


def suggested_by(names: Iterable[str]) -> list[Recipe]:
    """Return each `Recipe` that packages or folders with these names could belong to, without importing the others."""
    text = " ".join(names).lower()
    return [recipe_of(name) for name in FRAMEWORKS if name in text or _OTHER_NAMES.get(name, name) in text]
