"""Plan fixes for a framework's dependencies: reinstall one, remove a conflicting one, or meet a requirement."""

from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace
from packaging.specifiers import SpecifierSet

from cudacanary.checks.facts import Facts
from cudacanary.inventory.nvidia.catalog import component_of, cudnn_major
from cudacanary.inventory.packages import Package
from cudacanary.inventory.packages.conda import CondaPackage
from cudacanary.inventory.packages.installed import InstalledPackages
from cudacanary.inventory.packages.versions import Requirement, tightest
from cudacanary.inventory.packages.wheels import Wheel
from cudacanary.messages import Sentence, listing, say
from cudacanary.model.culprits import PackageRef
from cudacanary.model.fix import Action, Pin, Verb
from cudacanary.model.remedies import Wanted
from cudacanary.remedies.pins import as_installed, as_it_was, index_for
from cudacanary.remedies.plan import Plan
from cudacanary.remedies.safety import (
    Dependent,
    Unsafe,
    harmed_by_range,
    other_framework_among,
    require_no_harm,
    require_no_overwrite,
    satisfied_users,
    users_of,
)
from cudacanary.text import numbers_in


def reinstall(facts: Facts, package: Package) -> Plan:
    return Plan(say("Reinstall {name}.", name=package.name), lambda: [_reinstall(facts, package)])


def reclaim_files(facts: Facts, rightful: Package, intruder: Package) -> Plan:
    """Plan to reinstall `rightful`, first removing `intruder`, which overwrote its files, if nothing needs that."""
    users = users_of(intruder, facts.packages)
    names = {"rightful": rightful.name, "intruder": intruder.name}
    if rival := other_framework_among(users, facts.build.recipe, facts.packages):
        conflict = Sentence(
            "{framework} needs {rightful} and {rival} needs {intruder}, which install the same files. Use builds "
            "for the same CUDA, or give each its own environment."
        )
        return Plan(conflict(**names, framework=facts.build.name, rival=rival.name))
    if users:
        summary = Sentence("Reinstall {rightful}. Leave {intruder} installed: {users} needs it.")
        return Plan(summary(**names, users=listing(user.name for user in users)), lambda: [_reinstall(facts, rightful)])
    if intruder.ecosystem is not rightful.ecosystem:
        summary = Sentence("Reinstall {rightful}. Leave {intruder} installed: another installer owns it.")
        return Plan(summary(**names), lambda: [_reinstall(facts, rightful)])
    summary = Sentence("Remove {intruder}, then reinstall {rightful}: the removal deletes the files that they share.")
    removal = Action(Verb.REMOVE, (Pin(intruder.name),), rightful.ref)
    return Plan(summary(**names), lambda: [removal, _reinstall(facts, rightful)])


def upgrade(package: PackageRef, at_least: str | None) -> Plan:
    major = (*numbers_in(package.version or ""), 0)[0]
    floor = f">={at_least}" if at_least else f">{package.version}"
    pin = Pin(package.name, f"{floor},<{major + 1}")
    return Plan(say("Upgrade {name}.", name=package.name), lambda: [Action(Verb.INSTALL, (pin,), package)])


def satisfy(facts: Facts, unmet: Sequence[Wanted]) -> Plan:
    return _install_plan(unmet, lambda wanted: _pin_satisfying(facts, wanted))


def reinstall_as_it_is(package: Package, packages: InstalledPackages) -> Plan:
    """Plan to reinstall a package that no framework needs."""
    summary = say("Reinstall {name}.", name=package.name)
    return Plan(summary, lambda: [Action(Verb.REINSTALL, (as_installed(package, packages),), package.ref)])


def satisfy_everyone(unmet: Sequence[Wanted], packages: InstalledPackages) -> Plan:
    """Plan to meet requirements outside any framework, narrowing each range to what the other dependents allow."""

    def pin(wanted: Wanted) -> Pin:
        versions = SpecifierSet(wanted.versions)
        if installed := packages.installed(wanted.name, wanted.needed_by.ecosystem):
            require_no_harm(harmed_by_range(installed, versions, packages))
            for _, need in satisfied_users(installed, packages):
                versions &= need.versions
        return Pin(wanted.name, tightest(versions), extras=wanted.extras)

    return _install_plan(unmet, pin)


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
    """Plan to install CUDA libraries for a conda-forge framework, if conda-forge splits that CUDA into libraries."""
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
    summary = say("Install {packages} for CUDA {cuda}.", packages=listing(names), cuda=build.cuda_major)
    return Plan(summary, lambda: [Action(Verb.INSTALL, pins, package.ref)])


def install_nvidia_wheels(facts: Facts, libraries: Sequence[str]) -> tuple[Plan, list[str]] | None:
    """Return the plan that installs the wheels of these DLLs, and the folders that the DLLs will be in."""
    build, major = facts.build, facts.build.cuda_major
    needed = {known.key: (known, name) for name in libraries if (known := component_of(name))}
    has_wheels = major in ("12", "13") and all(known.folder for known, _ in needed.values())
    if not has_wheels or not isinstance(build.package, Wheel):
        return None
    pins, folders = [], []
    for known, name in needed.values():
        newer_folder, older_folder = known.wheel_folders(facts.build.cuda, windows=True)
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
    """Return the action that reinstalls a package, at the same version unless that is too old for the framework."""
    dependency = facts.dependencies.get(package.name)
    if dependency and dependency.installed is package and dependency.falls_short:
        return Action(Verb.REINSTALL, (_pin_satisfying(facts, dependency.wanted),), package.ref)
    return Action(Verb.REINSTALL, (as_installed(package, facts.packages),), package.ref)


def _install_plan(unmet: Sequence[Wanted], pin_for: Callable[[Wanted], Pin]) -> Plan:
    summary = say("Install {packages}.", packages=listing(map(_as_requirement, unmet)))
    return Plan(summary, lambda: [Action(Verb.INSTALL, tuple(map(pin_for, unmet)), unmet[0].needed_by)])


def _as_requirement(wanted: Wanted) -> Requirement:
    return Requirement(wanted.name, SpecifierSet(wanted.versions), frozenset(wanted.extras))


def _pin_satisfying(facts: Facts, wanted: Wanted) -> Pin:
    """Return a pin for a requirement: the last good version, else its exact version, else a range that suits all."""
    _require_harmless(facts, wanted)
    requirement, package = _as_requirement(wanted), PackageRef(wanted.name, None, wanted.needed_by.ecosystem)
    installed = facts.packages.installed(package.name, package.ecosystem)
    needs = [requirement]
    if installed:
        needs += [need for _, need in _outside_the_stack(facts, satisfied_users(installed, facts.packages))]
    good = facts.last_good.version_of(package)
    if good and package.name not in facts.last_good.local and all(need.allows(good) for need in needs):
        pin = as_it_was(package, facts.last_good, facts.packages)
    elif exact := requirement.exact_version:
        pin = Pin(package.name, _exact_specifier(requirement.versions, exact), index_for(exact))
    else:
        pin = Pin(package.name, tightest(SpecifierSet(",".join(str(need.versions) for need in needs))))
    return replace(pin, extras=wanted.extras)


def _require_harmless(facts: Facts, wanted: Wanted) -> None:
    """Raise Unsafe if meeting a requirement would harm a package outside this framework's stack."""
    installed = facts.packages.installed(wanted.name, wanted.needed_by.ecosystem)
    if not installed:
        require_no_overwrite(wanted.name, facts.build.recipe, facts.packages)
    elif harmed := _outside_the_stack(facts, harmed_by_range(installed, SpecifierSet(wanted.versions), facts.packages)):
        user, need = harmed[0]
        raise Unsafe(say("But {user} needs {need}, so the two need separate environments.", user=user, need=need))


def _outside_the_stack(facts: Facts, claims: Iterable[Dependent]) -> list[Dependent]:
    return [
        (user, need)
        for user, need in claims
        if user.name not in facts.dependencies and user not in facts.build.packages
    ]


def _exact_specifier(versions: SpecifierSet, exact: str) -> str:
    """Simplify an exact pin: `==12.0.0.61.*,>=12` becomes `==12.0.0.61`. A short one like `==12.4.*` keeps its star."""
    starred = any(spec.version == f"{exact}.*" for spec in versions)
    return f"=={exact}.*" if starred and len(numbers_in(exact)) < 3 else f"=={exact}"
