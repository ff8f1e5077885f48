"""Checks of the environment as a whole: its interpreter, its folders and whether its frameworks are still there."""

import re
from collections.abc import Iterator
from pathlib import Path

from packaging.utils import canonicalize_name

from cudacanary.checks.facts import EnvironmentFacts, Explanation, Remaining
from cudacanary.frameworks import FRAMEWORKS
from cudacanary.frameworks.recipe import Recipe
from cudacanary.frameworks.registry import recipe_of
from cudacanary.inventory.environment.locate import interpreter_tag, tag_in
from cudacanary.inventory.inventory import Inventory
from cudacanary.messages import Message, Sentence, say
from cudacanary.model.culprits import FileRef, PackageRef
from cudacanary.model.finding import Finding, Kind, Severity, Step
from cudacanary.model.remedies import Advice, PutBack, ReconnectPython
from cudacanary.model.snapshot import Snapshot
from cudacanary.system.files.disk import denied_at, real_path

# pip renames what it is about to replace, and an interrupted pip leaves that behind.
_SET_ASIDE = re.compile(r"~.*\.dist-info")
_PYTHON_GONE = Sentence("This environment's Python {tag} is gone")
_PYTHON_CHANGED = Sentence("This environment was made for Python {tag}, but its base is now Python {now}")


def check_interpreter(inventory: Inventory) -> Finding | None:
    """Check that the environment's base Python is still there. Call this before any replay, which needs it."""
    return _check_windows_python(inventory) if inventory.environment.windows else _check_linux_python(inventory)


def unreadable_folders(facts: EnvironmentFacts, remaining: Remaining) -> Iterator[Explanation]:
    """Report a site-packages or framework folder that the user may not read, which hides the framework."""
    unseen = [name for name in FRAMEWORKS if all(build.name != name for build in facts.builds)]
    sites = (site.path for site in facts.inventory.sites if site.origin == "environment")
    if barrier := next(filter(None, (denied_at(site / name) for site in sites for name in unseen)), None):
        facts.inventory.disk.note(barrier)
        yield no_permission(barrier)


def no_permission(path: Path) -> Explanation:
    message, advice = permission_texts(path.name, path)
    finding = Finding(Kind.FILE_UNREADABLE, Severity.ERROR, message, (FileRef(str(path)),), advice)
    return Explanation(finding, is_final=True)


def permission_texts(name: str, path: Path) -> tuple[Message, Advice]:
    """Return the message and the advice for a file that is unreadable because of the permissions of `path`."""
    message = say("{name} is unreadable: you have no permission to read it", name=name)
    return message, Advice(say("Have the owner of {path} make it readable, as `chmod -R a+rX` does.", path=path))


def vanished_framework(facts: EnvironmentFacts, remaining: Remaining) -> Iterator[Explanation]:
    """Report a framework that has disappeared from an environment that still exists."""
    installed, set_aside = {build.name for build in facts.builds}, dict(_set_aside(facts.inventory))
    remembered = facts.last_good.frameworks if facts.last_good and facts.inventory.sites else {}
    for name in FRAMEWORKS:
        if name in installed or not (name in remembered or set_aside):
            continue
        recipe = recipe_of(name)
        if any(recipe.distributions.fullmatch(package.name) for package in facts.packages.all):
            continue  # still installed, such as an editable install, which is not checked
        leftover = next((package for package in set_aside if recipe.distributions.fullmatch(package.name)), None)
        lost = _lost_packages(recipe, facts)
        if facts.last_good and lost:
            remedy = PutBack(lost, facts.last_good.packages_and_variables)
        elif leftover:
            remedy = PutBack((PackageRef(leftover.name),), Snapshot(wheels={leftover.name: leftover.version or ""}))
        else:
            continue
        package = remedy.packages[0]
        if leftover:
            template = Sentence("{package} is gone: an upgrade was interrupted, and left {folder}")
            message = template(package=leftover, folder=set_aside[leftover].name)
        else:
            release = f"{package.name} {remedy.state.version_of(package)}"
            message = say("{package} is gone from this environment", package=release)
        finding = Finding(Kind.FRAMEWORK_GONE, Severity.ERROR, message, (package,), remedy, victims=(recipe.label,))
        yield Explanation(finding)


def _check_linux_python(inventory: Inventory) -> Finding | None:
    environment, disk = inventory.environment, inventory.disk
    python, tag, home = environment.python, environment.tag, environment.config.get("home")
    real = real_path(python)
    if not disk.is_file(real):
        message = _PYTHON_GONE(tag=tag)
        detail = say("{link} leads to {file}, which does not exist.", link=python, file=real)
        if real == python:
            detail = say("{file} does not exist.", file=python)
    elif (now := interpreter_tag(python)) and now.rstrip("t") != tag.rstrip("t"):
        message = _PYTHON_CHANGED(tag=tag, now=now)
        detail = say("{link} leads to {file}, which does not look in lib/python{tag}.", link=python, file=real, tag=tag)
    elif home and real.parent == python.parent and not disk.exists(Path(home, "..", "lib")):
        message = say("This environment's base Python {tag} is gone", tag=tag)
        template = Sentence("Its interpreter is a copy, and needs the standard library that was installed with {home}.")
        detail = template(home=home)
    else:
        return None
    return _python_missing(message, detail, home or real)


def _check_windows_python(inventory: Inventory) -> Finding | None:
    environment = inventory.environment
    base, tag = environment.base_prefix / "python.exe", environment.tag
    inventory.disk.note(base)
    for path in (environment.python, base):
        # The Microsoft Store's Python is an alias that is listed, but cannot be opened.
        if path.name not in map(str.lower, inventory.disk.names_in(path.parent)):
            return _python_missing(_PYTHON_GONE(tag=tag), say("{file} does not exist.", file=path), base)
    if (now := tag_in(base.parent)) and now != tag:
        return _python_missing(_PYTHON_CHANGED(tag=tag, now=now), say("It runs on {file}.", file=base), base)
    return None


def _python_missing(message: Message, detail: Message, culprit: str | Path) -> Finding:
    culprits, remedy = (FileRef(str(culprit)),), ReconnectPython()
    return Finding(Kind.PYTHON_MISSING, Severity.ERROR, message, culprits, remedy, (detail,), step=Step.IMPORT)


def _lost_packages(recipe: Recipe, facts: EnvironmentFacts) -> tuple[PackageRef, ...]:
    """Return the removed packages of a framework that was in use: its own first, then the rest of its stack."""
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
