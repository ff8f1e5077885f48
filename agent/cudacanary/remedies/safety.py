"""The rules that keep a fix or a rollback from breaking another package."""

import re
from collections.abc import Iterable, Sequence

from packaging.specifiers import SpecifierSet

from cudacanary.frameworks import FRAMEWORKS
from cudacanary.frameworks.recipe import Recipe
from cudacanary.frameworks.registry import is_framework
from cudacanary.inventory.nvidia.catalog import component
from cudacanary.inventory.packages import Package
from cudacanary.inventory.packages.installed import InstalledPackages
from cudacanary.inventory.packages.versions import Requirement
from cudacanary.sentences import remedies as say
from cudacanary.sentences.message import Message

_FOR_ONE_CUDA = re.compile(r"(nvidia-.*)-cu\d+")

Claim = tuple[Package, Requirement]
"""A package, and what it asks of another."""


class Unsafe(Exception):
    """No command may be run. The message says why, or what to do by hand."""

    def __init__(self, message: Message) -> None:
        super().__init__(message)
        self.message = message


def users_of(package: Package, packages: InstalledPackages) -> list[Package]:
    """Those that require a package, and so keep it from being removed."""
    return [user for user, _ in packages.dependents(package.name, package.ecosystem)]


def content_users(package: Package, packages: InstalledPackages) -> list[Claim]:
    """Those whose requirement the installed version meets. Only they can be harmed by a move."""
    return [
        (user, need)
        for user, need in packages.dependents(package.name, package.ecosystem)
        if need.allows(package.version)
    ]


def harmed_by_version(package: Package, version: str, packages: InstalledPackages) -> list[Claim]:
    """Those that a package would stop suiting at another version."""
    return [(user, need) for user, need in content_users(package, packages) if not need.allows(version)]


def harmed_by_range(package: Package, versions: SpecifierSet, packages: InstalledPackages) -> list[Claim]:
    """Those that a package would stop suiting anywhere in a range."""
    return [
        (user, need) for user, need in content_users(package, packages) if (need.versions & versions).is_unsatisfiable()
    ]


def spare(harmed: Sequence[Claim]) -> None:
    """Raise Unsafe if a move would harm anyone."""
    if harmed:
        user, need = harmed[0]
        raise Unsafe(say.WOULD_HAVE_TO_CHANGE(user=user, need=need))


def rival_among(users: Iterable[Package], recipe: Recipe, packages: InstalledPackages) -> Package | None:
    """Another framework, which would lose its GPU if its CUDA libraries were swapped for another major's.

    One that has no recipe shows itself by requiring cuDNN.
    """
    for user in users:
        is_named_for_one = is_framework(user.name) or user.name.partition("-")[0] in FRAMEWORKS
        needs_cudnn = any(component("cudnn").ships_in(need.name) for need in packages.requirements(user))
        if (is_named_for_one or needs_cudnn) and not recipe.is_own(user.name):
            return user
    return None


def spare_twins(name: str, recipe: Recipe, packages: InstalledPackages) -> None:
    """Raise Unsafe if a new wheel of NVIDIA's would overwrite its twin for another CUDA, which a rival needs."""
    if not (ours := _FOR_ONE_CUDA.fullmatch(name)):
        return
    for twin in packages.wheels.values():
        theirs = _FOR_ONE_CUDA.fullmatch(twin.name)
        if theirs and theirs[1] == ours[1] and (rival := rival_among(users_of(twin, packages), recipe, packages)):
            raise Unsafe(say.WOULD_OVERWRITE_TWIN(twin=twin.name, rival=rival))
