"""Keep a fix or a rollback from breaking other packages: by their requirements, or by the files that they share."""

import re
from collections.abc import Iterable, Sequence

from packaging.specifiers import SpecifierSet

from cudacanary.frameworks import FRAMEWORKS
from cudacanary.frameworks.recipe import Recipe
from cudacanary.frameworks.registry import is_framework
from cudacanary.inventory.nvidia.catalog import component
from cudacanary.inventory.packages import Package, RecordedFile
from cudacanary.inventory.packages.installed import InstalledPackages
from cudacanary.inventory.packages.versions import Requirement, parse_range
from cudacanary.inventory.packages.wheels import Wheel
from cudacanary.inventory.project import source_of
from cudacanary.messages import Message, Sentence, say
from cudacanary.model.culprits import Ecosystem, PackageRef
from cudacanary.model.fix import Action, Pin, Verb
from cudacanary.remedies.pins import as_installed
from cudacanary.system.files.disk import BINARY_NAME

_FOR_ONE_CUDA = re.compile(r"(nvidia-.*)-cu\d+")

Dependent = tuple[Package, Requirement]
"""A package, and its requirement on another package."""


class Unsafe(Exception):
    """No command may be run. The message says why, or what to do by hand."""

    def __init__(self, message: Message) -> None:
        super().__init__(message)
        self.message = message


def users_of(package: Package, packages: InstalledPackages) -> list[Package]:
    """Return the packages that require this one, and so prevent its removal."""
    return [user for user, _ in _dependents(package, packages)]


def satisfied_users(package: Package, packages: InstalledPackages) -> list[Dependent]:
    """Return the dependents that the installed version satisfies. Only these can be broken by a version change."""
    return [(user, need) for user, need in _dependents(package, packages) if need.allows(package.version)]


def _dependents(package: Package, packages: InstalledPackages) -> list[Dependent]:
    """Return the dependents, except the user's own project if `fix` can change what that requires."""
    dependents, own = packages.dependents(package.name, package.ecosystem), packages.locked_project
    return [
        (user, need) for user, need in dependents if not (own and isinstance(user, Wheel) and source_of(user) == own)
    ]


def harmed_by_version(package: Package, version: str, packages: InstalledPackages) -> list[Dependent]:
    """Return the dependents whose requirement would break if the package changed to this version."""
    return [(user, need) for user, need in satisfied_users(package, packages) if not need.allows(version)]


def harmed_by_range(package: Package, versions: SpecifierSet, packages: InstalledPackages) -> list[Dependent]:
    """Return the dependents whose requirement would break with every version in this range."""
    satisfied = satisfied_users(package, packages)
    return [(user, need) for user, need in satisfied if (need.versions & versions).is_unsatisfiable()]


def require_no_harm(harmed: Sequence[Dependent]) -> None:
    """Raise `Unsafe` if a change would break any dependent."""
    if harmed:
        user, need = harmed[0]
        raise Unsafe(say("But {user} needs {need}, and would have to change with it.", user=user, need=need))


def other_framework_among(users: Iterable[Package], recipe: Recipe, packages: InstalledPackages) -> Package | None:
    """Return another framework among `users`: it would lose the GPU if its CUDA libraries changed major version.

    A framework that cudacanary does not know is recognised by its requirement on cuDNN.
    """
    for user in users:
        is_named_for_one = is_framework(user.name) or user.name.partition("-")[0] in FRAMEWORKS
        needs_cudnn = any(component("cudnn").ships_in(need.name) for need in packages.requirements(user))
        if (is_named_for_one or needs_cudnn) and not recipe.is_own(user.name):
            return user
    return None


def require_no_overwrite(name: str, recipe: Recipe, packages: InstalledPackages) -> None:
    """Raise `Unsafe` if an NVIDIA wheel would overwrite its variant for another CUDA, which another framework needs."""
    if not (ours := _FOR_ONE_CUDA.fullmatch(name)):
        return
    for twin in packages.wheels.values():
        theirs = _FOR_ONE_CUDA.fullmatch(twin.name)
        if (
            theirs
            and theirs[1] == ours[1]
            and (rival := other_framework_among(users_of(twin, packages), recipe, packages))
        ):
            why = Sentence(
                "But that would overwrite {twin}, which {rival} needs. Use builds for the same CUDA, or give each "
                "its own environment."
            )
            raise Unsafe(why(twin=twin.name, rival=rival))


def newly_unmet(actions: Sequence[Action], packages: InstalledPackages) -> list[Dependent]:
    """Return the requirements that the actions would break, among the packages that they leave unchanged."""
    moving = _moving(actions, packages)
    harmed = (
        claim
        for package, pin in moving.items()
        if pin and package.ecosystem is Ecosystem.WHEEL  # conda's own solver sees to its packages
        for claim in harmed_by_range(package, parse_range(pin.versions), packages)
    )
    return [(user, need) for user, need in harmed if user not in moving]


def with_files_reclaimed(actions: Sequence[Action], packages: InstalledPackages) -> list[Action]:
    """Return the actions, followed by a reinstall of each package that would lose files to them.

    When an installer removes a package or changes its release, it deletes every file that the package lists.
    """
    moving = _moving(actions, packages)
    reinstalled = {pin.name for action in actions if action.verb is Verb.REINSTALL for pin in action.pins}
    shared = (other for package in moving for other in sharing_files(package, packages))
    damaged = {other.ref: other for other in shared if other not in moving and other.name not in reinstalled}
    # Skip a package that both pip and conda installed: each reinstall would only overwrite the other copy again.
    refs = [ref for ref in damaged if ref.name not in {package.name for package, pin in moving.items() if pin}]
    reinstalls = (
        Action(Verb.REINSTALL, tuple(as_installed(damaged[ref], packages) for ref in group), group[0])
        for group in by_ecosystem(refs)
    )
    return [*actions, *reinstalls]


def sharing_files(package: Package, packages: InstalledPackages) -> list[Package]:
    """Return the other packages that list one of this package's libraries or modules."""
    others = [claim.package for record in package.binaries for claim in packages.claims(record.path)]
    if wheel := packages.wheels.get(package.name):
        # Reading a list of files is slow, and only those with a module in common can collide.
        twins = [each for each in packages.wheels.values() if each is not wheel and {*each.modules} & {*wheel.modules}]
        own = {file.path for file in code_of(wheel)} if twins else set()
        others += [packages.manager_of(twin) for twin in twins if any(file.path in own for file in code_of(twin))]
    return [other for other in dict.fromkeys(others) if other is not package]


def code_of(package: Package) -> list[RecordedFile]:
    """Return a package's code files, except scripts and the empty __init__.py files that packages share harmlessly."""
    return [
        file
        for file in package.files()
        if (file.path.suffix in (".py", ".pth") or BINARY_NAME.search(file.path.name))
        and (file.path.suffix == ".dll" or file.path.parent.name not in ("bin", "Scripts"))
        and (file.size, file.path.name) != (0, "__init__.py")
    ]


def by_ecosystem(packages: Sequence[PackageRef]) -> list[list[PackageRef]]:
    """Group packages by ecosystem. conda's come first, so that pip's files are written over theirs."""
    groups = ([each for each in packages if each.ecosystem is kind] for kind in (Ecosystem.CONDA, Ecosystem.WHEEL))
    return [group for group in groups if group]


def _moving(actions: Sequence[Action], packages: InstalledPackages) -> dict[Package, Pin | None]:
    """Map each installed package that changes release to its pin, and each removed package to None."""
    moving: dict[Package, Pin | None] = {}
    for action in actions:
        for pin in action.pins:
            if not (package := packages.installed(pin.name, action.beside.ecosystem)):
                continue
            if action.verb is Verb.REMOVE:
                moving[package] = None
            elif not _is_already_met(pin, package):
                moving[package] = pin
    return moving


def _is_already_met(pin: Pin, package: Package) -> bool:
    if package.ecosystem is Ecosystem.CONDA:
        return pin.versions in ("", f"={package.release.replace(' ', '=')}")
    return parse_range(pin.versions).contains(package.version, prereleases=True)
