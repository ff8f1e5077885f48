"""Plans for the packages under a framework: reinstall them, remove an intruder, or meet a requirement."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace
from packaging.specifiers import SpecifierSet

from cudacanary.checks.facts import Facts
from cudacanary.inventory.nvidia.catalog import component_of, cudnn_major
from cudacanary.inventory.packages import Package
from cudacanary.inventory.packages.conda import CondaPackage
from cudacanary.inventory.packages.installed import InstalledPackages
from cudacanary.inventory.packages.versions import Requirement, tightest
from cudacanary.inventory.packages.wheels import Wheel
from cudacanary.messages import listing, say
from cudacanary.model.culprits import PackageRef
from cudacanary.model.fix import Action, Pin, Verb
from cudacanary.model.remedies import Wanted
from cudacanary.remedies.pins import as_installed, as_it_was, index_for
from cudacanary.remedies.plan import Plan
from cudacanary.remedies.safety import (
    Claim,
    Unsafe,
    content_users,
    harmed_by_range,
    rival_among,
    spare,
    spare_twins,
    users_of,
)
from cudacanary.text import numbers_in


def reinstall(facts: Facts, package: Package) -> Plan:
    return Plan(say("Reinstall {name}.", name=package.name), lambda: [_reinstall(facts, package)])


def reclaim_files(facts: Facts, rightful: Package, intruder: Package) -> Plan:
    """Remove the intruder if nothing needs it.

    That takes the shared files with it, so the other is always reinstalled.
    """
    users = users_of(intruder, facts.packages)
    if rival := rival_among(users, facts.build.recipe, facts.packages):
        return Plan(
            say(
                "{framework} needs {rightful} and {rival} needs {intruder}, which install the same files. Use builds "
                "for the same CUDA, or give each its own environment.",
                framework=facts.build.name,
                rightful=rightful.name,
                rival=rival.name,
                intruder=intruder.name,
            )
        )
    if users:
        summary = say(
            "Reinstall {rightful}. Leave {intruder} installed: {users} needs it.",
            rightful=rightful.name,
            intruder=intruder.name,
            users=listing(user.name for user in users),
        )
    elif intruder.ecosystem is not rightful.ecosystem:
        summary = say(
            "Reinstall {rightful}. Leave {intruder} installed: another installer owns it.",
            rightful=rightful.name,
            intruder=intruder.name,
        )
    else:
        summary = say(
            "Remove {intruder}, then reinstall {rightful}: the removal deletes the files that they share.",
            intruder=intruder.name,
            rightful=rightful.name,
        )
        return Plan(
            summary, lambda: [Action(Verb.REMOVE, (Pin(intruder.name),), rightful.ref), _reinstall(facts, rightful)]
        )
    return Plan(summary, lambda: [_reinstall(facts, rightful)])


def upgrade(package: PackageRef, at_least: str | None) -> Plan:
    major = (*numbers_in(package.version or ""), 0)[0]
    floor = f">={at_least}" if at_least else f">{package.version}"
    pin = Pin(package.name, f"{floor},<{major + 1}")
    return Plan(say("Upgrade {name}.", name=package.name), lambda: [Action(Verb.INSTALL, (pin,), package)])


def satisfy(facts: Facts, unmet: Sequence[Wanted]) -> Plan:
    summary = say("Install {packages}.", packages=listing(map(_as_requirement, unmet)))
    return Plan(
        summary, lambda: [Action(Verb.INSTALL, tuple(_meeting(facts, each) for each in unmet), unmet[0].needed_by)]
    )


def reinstall_as_it_is(package: Package, packages: InstalledPackages) -> Plan:
    """For a package that no framework needs."""
    return Plan(
        say("Reinstall {name}.", name=package.name),
        lambda: [Action(Verb.REINSTALL, (as_installed(package, packages),), package.ref)],
    )


def satisfy_everyone(unmet: Sequence[Wanted], packages: InstalledPackages) -> Plan:
    """For requirements that are no framework's. Each range is narrowed to what the package's other users allow."""

    def pin(wanted: Wanted) -> Pin:
        versions = SpecifierSet(wanted.versions)
        if installed := packages.installed(wanted.name, wanted.needed_by.ecosystem):
            spare(harmed_by_range(installed, versions, packages))
            for _, need in content_users(installed, packages):
                versions &= need.versions
        return Pin(wanted.name, tightest(versions), extras=wanted.extras)

    summary = say("Install {packages}.", packages=listing(map(_as_requirement, unmet)))
    return Plan(summary, lambda: [Action(Verb.INSTALL, tuple(map(pin, unmet)), unmet[0].needed_by)])


def confine(facts: Facts, package: PackageRef, versions: str) -> Plan | None:
    allowed = SpecifierSet(versions)
    if stated := facts.dependencies.get(package.name):
        allowed &= stated.requirement.versions
    return None if allowed.is_unsatisfiable() else satisfy(facts, [Wanted(package.name, str(allowed), (), package)])


def install_cuda_extras(facts: Facts) -> Plan:
    build = facts.build
    if not (package := next((package for package in build.packages if package.extras & build.cuda_extras), None)):
        return Plan(say("Install CUDA {cuda} and its cuDNN.", cuda=build.cuda))
    with_extras = Pin(package.name, extras=tuple(sorted(package.extras & build.cuda_extras)))

    def actions() -> list[Action]:
        for dependency in facts.dependencies.values():
            if dependency.optional and not dependency.met:
                _require_harmless(facts, dependency.wanted)
        return [Action(Verb.INSTALL, (replace(with_extras, versions=f"=={package.version}"),), package.ref)]

    return Plan(say("Install {package}, which brings its CUDA libraries.", package=with_extras), actions)


def install_from_conda_forge(facts: Facts, libraries: Sequence[str]) -> Plan | None:
    """The plan for a framework that came from there, for a CUDA that it splits into libraries."""
    build, package = facts.build, facts.build.package
    if not isinstance(package, CondaPackage) or not package.channel.endswith("conda-forge"):
        return None
    names = list(dict.fromkeys(known.conda_package for known in map(component_of, libraries) if known))
    if numbers_in(build.cuda_major) < (12,) or any(name in facts.packages.conda for name in names):
        return None
    majors = {"cuda-version": build.cuda_major, "cudnn": (build.cudnn or "").partition(".")[0]}
    pins = tuple(
        Pin(name, f"={majors[name]}.*" if majors.get(name) else "", package.channel)
        for name in (*names, "cuda-version")
    )
    return Plan(
        say("Install {packages} for CUDA {cuda}.", packages=listing(names), cuda=build.cuda_major),
        lambda: [Action(Verb.INSTALL, pins, package.ref)],
    )


def install_nvidia_wheels(facts: Facts, libraries: Sequence[str]) -> tuple[Plan, list[str]] | None:
    """The plan for the wheels of these DLLs, and the folders that they will lie in."""
    build, major = facts.build, facts.build.cuda_major
    needed = {known.key: (known, name) for name in libraries if (known := component_of(name))}
    if (
        major not in ("12", "13")
        or not isinstance(build.package, Wheel)
        or not all(k.folder for k, _ in needed.values())
    ):
        return None
    pins, folders = [], []
    for known, name in needed.values():
        newer_folder, older_folder = known.wheel_folders(windows=True)
        # From CUDA 13 on, the toolkit's wheels have no suffix and share a folder. cuDNN's keep both.
        if known.key == "cudnn":
            pins.append(Pin(f"{known.packages[0]}-cu{major}", f"=={cudnn_major(name)}.*"))
        elif major == "12":
            pins.append(Pin(f"{known.packages[0]}-cu12"))
        else:
            pins.append(Pin("cuda-toolkit", f"=={major}.*", extras=(known.key,)))
        folders.append(str(build.site.path / (older_folder if known.key == "cudnn" or major == "12" else newer_folder)))
    summary = say("Install {packages} for CUDA {cuda}.", packages=listing(pin.name for pin in pins), cuda=major)
    return Plan(summary, lambda: [Action(Verb.INSTALL, tuple(pins), build.ref)]), list(dict.fromkeys(folders))


def _reinstall(facts: Facts, package: Package) -> Action:
    """The action that reinstalls a package: as it is, unless it is also too old for the framework."""
    dependency = facts.dependencies.get(package.name)
    if dependency and dependency.installed is package and dependency.falls_short:
        return Action(Verb.REINSTALL, (_meeting(facts, dependency.wanted),), package.ref)
    return Action(Verb.REINSTALL, (as_installed(package, facts.packages),), package.ref)


def _as_requirement(wanted: Wanted) -> Requirement:
    return Requirement(wanted.name, SpecifierSet(wanted.versions), frozenset(wanted.extras))


def _meeting(facts: Facts, wanted: Wanted) -> Pin:
    """The pin that meets a requirement: the last good version, else its own pin, else the range that suits everyone."""
    _require_harmless(facts, wanted)
    requirement, package = _as_requirement(wanted), PackageRef(wanted.name, None, wanted.needed_by.ecosystem)
    installed = facts.packages.installed(package.name, package.ecosystem)
    needs = [requirement]
    if installed:
        needs += [need for _, need in _outside_the_stack(facts, content_users(installed, facts.packages))]
    good = facts.last_good.version_of(package)
    if good and package.name not in facts.last_good.local and all(need.allows(good) for need in needs):
        pin = as_it_was(package, facts.last_good, facts.packages)
    elif exact := requirement.exact_version:
        pin = Pin(package.name, _tidy(requirement.versions, exact), index_for(exact))
    else:
        pin = Pin(package.name, tightest(SpecifierSet(",".join(str(need.versions) for need in needs))))
    return replace(pin, extras=wanted.extras)


def _require_harmless(facts: Facts, wanted: Wanted) -> None:
    """Raise Unsafe if meeting a requirement would harm a package outside this framework's stack."""
    installed = facts.packages.installed(wanted.name, wanted.needed_by.ecosystem)
    if not installed:
        spare_twins(wanted.name, facts.build.recipe, facts.packages)
    elif harmed := _outside_the_stack(facts, harmed_by_range(installed, SpecifierSet(wanted.versions), facts.packages)):
        user, need = harmed[0]
        raise Unsafe(say("But {user} needs {need}, so the two need separate environments.", user=user, need=need))


def _outside_the_stack(facts: Facts, claims: Iterable[Claim]) -> list[Claim]:
    return [
        (user, need)
        for user, need in claims
        if user.name not in facts.dependencies and user not in facts.build.packages
    ]


def _tidy(versions: SpecifierSet, exact: str) -> str:
    """An exact pin: `==12.0.0.61` for `==12.0.0.61.*,>=12`. A short one such as `==12.4.*` keeps its star."""
    starred = any(spec.version == f"{exact}.*" for spec in versions)
    return f"=={exact}.*" if starred and len(numbers_in(exact)) < 3 else f"=={exact}"
