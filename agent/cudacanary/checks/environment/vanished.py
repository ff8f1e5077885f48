"""A framework is gone, while its environment stays."""

import re
from collections.abc import Iterator
from pathlib import Path

from packaging.utils import canonicalize_name

from cudacanary.checks.explanation import Explanation, Remaining
from cudacanary.checks.facts import EnvironmentFacts
from cudacanary.frameworks import FRAMEWORKS
from cudacanary.frameworks.recipe import Recipe
from cudacanary.frameworks.registry import recipe_of
from cudacanary.inventory.inventory import Inventory
from cudacanary.model.culprits import PackageRef
from cudacanary.model.finding import Finding, Severity
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import PutBack
from cudacanary.model.snapshot import Snapshot
from cudacanary.sentences import packages as say

# pip renames what it is about to replace, and an interrupted pip leaves that behind.
_SET_ASIDE = re.compile(r"~.*\.dist-info")


def check(facts: EnvironmentFacts, remaining: Remaining) -> Iterator[Explanation]:
    installed, set_aside = {build.name for build in facts.builds}, dict(_set_aside(facts.inventory))
    remembered = facts.last_good.frameworks if facts.last_good and facts.inventory.sites else {}
    for name in FRAMEWORKS:
        if name in installed or not (name in remembered or set_aside):
            continue
        recipe = recipe_of(name)
        if any(recipe.distributions.fullmatch(package.name) for package in facts.packages.all):
            continue  # as an editable install, which is not checked
        leftover = next((package for package in set_aside if recipe.distributions.fullmatch(package.name)), None)
        lost = _lost_packages(recipe, facts)
        if facts.last_good and lost:
            remedy = PutBack(lost, facts.last_good.packages_and_variables)
        elif leftover:
            remedy = PutBack((PackageRef(leftover.name),), Snapshot(wheels={leftover.name: leftover.version or ""}))
        else:
            continue
        package = remedy.packages[0]
        message = say.FRAMEWORK_GONE(package=f"{package.name} {remedy.state.version_of(package)}")
        if leftover:
            message = say.INSTALL_WAS_CUT(package=leftover, folder=set_aside[leftover].name)
        yield Explanation(
            Finding(Kind.FRAMEWORK_GONE, Severity.ERROR, message, (package,), remedy, victims=(recipe.label,))
        )


def _lost_packages(recipe: Recipe, facts: EnvironmentFacts) -> tuple[PackageRef, ...]:
    """The framework's own package and then the rest of its stack that went, if it was in use."""
    good = facts.last_good
    if not good or not good.had_working(recipe.name):
        return ()
    if recipe.cpu_build_is_incidental and not good.frameworks[recipe.name]:
        return ()
    gone = [package for package in facts.packages.changed_since(good).values() if package.version is None]
    own = [package for package in gone if recipe.distributions.fullmatch(package.name)]
    return tuple(dict.fromkeys([*own, *(package for package in gone if package.name in good.stack)])) if own else ()


def _set_aside(inventory: Inventory) -> Iterator[tuple[PackageRef, Path]]:
    for site in (site for site in inventory.sites if site.origin == "environment"):
        for folder in (site.path / name for name in inventory.disk.names_in(site.path) if _SET_ASIDE.fullmatch(name)):
            fields = dict(re.findall(r"(?m)^(Name|Version): (\S+)", inventory.disk.text_of(folder / "METADATA", 2000)))
            if len(fields) == 2:
                yield PackageRef(canonicalize_name(fields["Name"]), fields["Version"]), folder
