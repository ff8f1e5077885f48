"""Keep a fix or a rollback from breaking other packages: by their requirements, or by the files that they share."""

import re
from collections.abc import Iterable, Sequence

from packaging.specifiers import SpecifierSet

from cudacanary.frameworks import FRAMEWORKS
from cudacanary.frameworks.recipe import Recipe
from cudacanary.frameworks.registry import is_framework
from cudacanary.inventory.nvidia.catalog import component
from cudacanary.inventory.packages import BINARY_NAME, Package, RecordedFile
from cudacanary.inventory.packages.installed import InstalledPackages
from cudacanary.inventory.packages.versions import Requirement, parse_range
from cudacanary.messages import Message, say
from cudacanary.model.culprits import Ecosystem, PackageRef
from cudacanary.model.fix import Action, Pin, Verb
from cudacanary.remedies.pins import as_installed

_FOR_ONE_CUDA = re.compile(r"(nvidia-.*)-cu\d+")

Claim = tuple[Package, Requirement]
"""A package, and what it asks of another."""


# MERGED The rules that keep a fix or a rollback from breaking another package.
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
        raise Unsafe(say("But {user} needs {need}, and would have to change with it.", user=user, need=need))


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
            raise Unsafe(
                say(
                    "But that would overwrite {twin}, which {rival} needs. Use builds for the same CUDA, or give each "
                    "its own environment.",
                    twin=twin.name,
                    rival=rival,
                )
            )


# MERGED What any plan would do to the packages that it does not name: the requirements it breaks, and the files it
# MERGED takes.
def newly_unmet(actions: Sequence[Action], packages: InstalledPackages) -> list[Claim]:
    """The requirements that are met now and would not be, of the packages that the actions leave as they are."""
    moving = _moving(actions, packages)
    harmed = (
        claim
        for package, pin in moving.items()
        if pin and package.ecosystem is Ecosystem.WHEEL  # conda's own solver sees to its packages
        for claim in harmed_by_range(package, parse_range(pin.versions), packages)
    )
    return [(user, need) for user, need in harmed if user not in moving]


def with_files_reclaimed(actions: Sequence[Action], packages: InstalledPackages) -> list[Action]:
    """The actions, and then a reinstall of each package that would lose files to them.

    When an installer removes a package or changes its release, it deletes every file that the package lists.
    """
    moving = _moving(actions, packages)
    reinstalled = {pin.name for action in actions if action.verb is Verb.REINSTALL for pin in action.pins}
    shared = (other for package in moving for other in sharing_files(package, packages))
    robbed = {other.ref: other for other in shared if other not in moving and other.name not in reinstalled}
    # pip over conda's package is no collision that a reinstall would end: each would only overwrite the other again.
    refs = [ref for ref in robbed if ref.name not in {package.name for package, pin in moving.items() if pin}]
    reinstalls = (
        Action(Verb.REINSTALL, tuple(as_installed(robbed[ref], packages) for ref in group), group[0])
        for group in by_ecosystem(refs)
    )
    return [*actions, *reinstalls]


def _moving(actions: Sequence[Action], packages: InstalledPackages) -> dict[Package, Pin | None]:
    """The installed packages that get another release, each with its pin, and those that go, with None."""
    moving: dict[Package, Pin | None] = {}
    for action in actions:
        for pin in action.pins:
            if not (package := packages.installed(pin.name, action.beside.ecosystem)):
                continue
            if action.verb is Verb.REMOVE:
                moving[package] = None
            elif not _suits(pin, package):
                moving[package] = pin
    return moving


def _suits(pin: Pin, package: Package) -> bool:
    if package.ecosystem is Ecosystem.CONDA:
        return pin.versions in ("", f"={package.release.replace(' ', '=')}")
    return parse_range(pin.versions).contains(package.version, prereleases=True)


def sharing_files(package: Package, packages: InstalledPackages) -> list[Package]:
    """The other packages that list one of its libraries or modules."""
    others = [claim.package for record in package.binaries for claim in packages.claims(record.path)]
    if wheel := packages.wheels.get(package.name):
        # Reading a list of files is slow, and only those with a module in common can collide.
        twins = [each for each in packages.wheels.values() if each is not wheel and {*each.modules} & {*wheel.modules}]
        own = {file.path for file in code_of(wheel)} if twins else set()
        others += [packages.manager_of(twin) for twin in twins if any(file.path in own for file in code_of(twin))]
    return [other for other in dict.fromkeys(others) if other is not package]


def code_of(package: Package) -> list[RecordedFile]:
    """A package's code, without scripts and the empty __init__.py that packages share harmlessly."""
    return [
        file
        for file in package.files()
        if (file.path.suffix in (".py", ".pth") or BINARY_NAME.search(file.path.name))
        and (file.path.suffix == ".dll" or file.path.parent.name not in ("bin", "Scripts"))
        and (file.size, file.path.name) != (0, "__init__.py")
    ]


def by_ecosystem(packages: Sequence[PackageRef]) -> list[list[PackageRef]]:
    """conda's first, since their files go under pip's."""
    groups = ([each for each in packages if each.ecosystem is kind] for kind in (Ecosystem.CONDA, Ecosystem.WHEEL))
    return [group for group in groups if group]
