"""One recipe for each framework: its build facts, and what it loads, when and from where."""

from cudacanary.frameworks.cupy import CuPy
from cudacanary.frameworks.jax import Jax
from cudacanary.frameworks.onnxruntime import OnnxRuntime
from cudacanary.frameworks.pytorch import PyTorch
from cudacanary.frameworks.recipe import Recipe
from cudacanary.frameworks.tensorflow import TensorFlow
from cudacanary.system.host import Host

RECIPES: tuple[Recipe, ...] = (PyTorch(), TensorFlow(), Jax(), CuPy(), OnnxRuntime())


def recipes_for(host: Host) -> list[Recipe]:
    return [recipe for recipe in RECIPES if host.system in recipe.systems]


def is_framework(distribution: str) -> bool:
    return any(recipe.is_own(distribution) for recipe in RECIPES)
