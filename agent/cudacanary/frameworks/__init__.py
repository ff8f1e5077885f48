"""One recipe for each framework: its build facts, and what it loads, when and from where."""

from cudacanary.frameworks.pytorch import PyTorch
from cudacanary.frameworks.recipe import Recipe

RECIPES: tuple[Recipe, ...] = (PyTorch(),)
