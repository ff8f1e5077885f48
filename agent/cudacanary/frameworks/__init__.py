"""One recipe for each framework: its build facts, and what it loads, when and from where."""

from cudacanary.frameworks.pytorch import PyTorch
from cudacanary.frameworks.recipe import Recipe
from cudacanary.frameworks.tensorflow import TensorFlow
from cudacanary.system.host import Host

RECIPES: tuple[Recipe, ...] = (PyTorch(), TensorFlow())


def recipes_for(host: Host) -> list[Recipe]:
    return [recipe for recipe in RECIPES if host.system in recipe.systems]
