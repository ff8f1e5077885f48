"""Plans that move a framework or an add-on to another release."""

import re
from collections.abc import Sequence

from msgspec.structs import replace
from packaging.specifiers import SpecifierSet

from cudacanary.checks.facts import Facts
from cudacanary.inventory.nvidia.compatibility import same_cuda
from cudacanary.inventory.nvidia.cuda_folders import cudnns_in, toolkits_in
from cudacanary.inventory.packages import Package
from cudacanary.inventory.packages.versions import without_label
from cudacanary.inventory.packages.wheels import Wheel
from cudacanary.messages import Message, Sentence, say
from cudacanary.model.culprits import Ecosystem, PackageRef
from cudacanary.model.fix import Action, Pin, Verb
from cudacanary.model.remedies import Release
from cudacanary.remedies.going_back import plan_return
from cudacanary.remedies.pins import wheel_pin
from cudacanary.remedies.plan import Plan
from cudacanary.remedies.safety import (
    Unsafe,
    harmed_by_range,
    harmed_by_version,
    require_no_harm,
    satisfied_users,
    users_of,
)
from cudacanary.text import numbers_in


def restore(facts: Facts, moved: Sequence[PackageRef]) -> Plan:
    plan = plan_return(facts.last_good, moved, facts.inventory)
    room = _removal_before(facts, [Pin(package.name) for package in moved], moved[0])
    return Plan(plan.summary, lambda: [*room, *plan.actions()])


def restore_framework(facts: Facts) -> Plan | None:
    """Plan to restore the framework, and the add-ons and compiled requirements that changed with it."""
    if not facts.changed_parts:
        return None
    build, ecosystem = facts.build, facts.build.ref.ecosystem
    neighbours: list[Package | None] = [add_on.package for add_on in facts.add_ons if add_on.links_framework]
    neighbours += [user for part in build.packages for user, _ in facts.packages.dependents(part.name, ecosystem)]
    neighbours += [facts.packages.installed(name, ecosystem) for name in sorted(build.recipe.imported_requirements)]
    along = (p for p in neighbours if p and p.ecosystem is ecosystem and p.binaries and facts.has_moved(p))
    return restore(facts, list(dict.fromkeys([*facts.changed_parts, *(facts.sibling_ref(p.name) for p in along)])))


def match_add_on(facts: Facts, add_on: Package) -> Plan | None:
    build, packages = facts.build, facts.packages
    if not (versions := _versions_for_framework(facts, add_on)):
        return None

    def actions() -> list[Action]:
        if not isinstance(build.package, Wheel) or not isinstance(add_on, Wheel):
            raise Unsafe(say("Take both from the same installer and channel."))
        require_no_harm(harmed_by_range(add_on, SpecifierSet(versions), packages))
        # Naming the framework keeps the installer from replacing it.
        kept = wheel_pin(build.package.name, build.package.version, packages)
        return [Action(Verb.INSTALL, (Pin(add_on.name, versions, kept.source), kept), add_on.ref)]

    return Plan(say("Install the {name} that was built for {build}.", name=add_on.name, build=build), actions)


def _versions_for_framework(facts: Facts, add_on: Package) -> str | None:
    """Return the version range of the matching add-on, from a table or else from its pin on the framework."""
    build, need = facts.build, facts.requirement_on_framework(add_on)
    series = build.recipe.add_on_series(build, add_on.name)
    if series and not f"{add_on.version}.".startswith(f"{series}."):
        return f"=={series}.*"
    offers = (offer for offer in build.recipe.offers() if offer.is_for(build.version, build.cuda))
    offered = next((offer.add_ons.get(add_on.name) for offer in offers), None)
    if not series and offered and offered.version != add_on.version:
        return f"=={offered.version}"
    pinned, release = numbers_in(need.exact_version or "") if need else (), without_label(add_on.version)
    if need and pinned and pinned != numbers_in(build.version) and not need.allows(build.version):
        return f"{'>' if pinned < numbers_in(build.version) else '<'}{release}"
    # The right release can still be a build for another CUDA. The framework's own add-ons carry its label.
    for_this_cuda = release + build.version.removeprefix(without_label(build.version))
    if add_on.name in build.recipe.own_add_ons and for_this_cuda != add_on.version:
        return wheel_pin(add_on.name, for_this_cuda, facts.packages).versions
    return None


def switch(facts: Facts, release: Release, summary: Message, along: Sequence[Pin] = ()) -> Plan:
    """Plan to install another release of the framework, unless some package needs the installed one."""
    build, packages, moving = facts.build, facts.packages, {pin.name for pin in along}

    def actions() -> list[Action]:
        if not isinstance(build.package, Wheel):
            raise Unsafe(say("Use what installed the present one."))
        if _lacks_code(facts, release):
            raise Unsafe(say("But that release has no code for this GPU."))
        for present in _distributions(facts, Ecosystem.WHEEL):
            if present.name == release.distribution:
                harmed = harmed_by_version(present, release.version, packages)
            else:
                harmed = satisfied_users(present, packages)
            harmed = [(user, need) for user, need in harmed if not build.recipe.is_own(user.name)]
            require_no_harm([(user, need) for user, need in harmed if user.name not in moving])
        constraints = (Pin(name, versions) for name, versions in release.constraints)
        own = replace(wheel_pin(release.distribution, release.version, packages), extras=release.extras)
        pins = (own, *constraints, *along)
        # JAX would load the plug-in for the other CUDA too.
        stale = tuple(Pin(part.name) for part in build.parts if _is_for_other_cuda(part.name, release.cuda))
        removal = [Action(Verb.REMOVE, stale, build.ref)] if stale else []
        return [*removal, *_removal_before(facts, pins, build.ref), Action(Verb.INSTALL, pins, build.ref)]

    return Plan(summary, actions)


def build_for_this_cuda(facts: Facts) -> Plan | None:
    """Plan to install the release that last worked, if it fits the CUDA on PATH, or else the newest that does."""
    build = facts.build
    toolkits = [version for folder in facts.searched_for_cuda for version in toolkits_in(folder)]
    cudnns = [cudnn for folder in facts.searched_for_cuda for cudnn in cudnns_in(folder)]
    fitting = [
        release
        for release in build.recipe.releases(build, facts.inventory)
        if any(_toolkit_fits(toolkit, release.cuda) for toolkit in toolkits)
        and any(cudnn.fits(release.cudnn, release.cuda) for cudnn in cudnns)
        and not _same_series(release.version, build.version)
        and not _lacks_code(facts, release)
    ]
    if not fitting:
        return None
    chosen = fitting[0]
    for release in fitting:
        good = facts.last_good.version_of(facts.sibling_ref(release.distribution))
        if good and _same_series(good, release.version):
            chosen = replace(release, version=good)
            break
    install = Sentence("Install {name} {version}, which fits CUDA {cuda} and cuDNN {cudnn}.")
    summary = install(name=chosen.distribution, version=chosen.version, cuda=chosen.cuda, cudnn=chosen.cudnn)
    return switch(facts, chosen, summary)


def _is_for_other_cuda(package: str, cuda: str) -> bool:
    return not same_cuda(match[1], cuda) if (match := re.search(r"-cuda(\d+)-", package)) else False


def _lacks_code(facts: Facts, release: Release) -> bool:
    architectures = [device.architecture for device in facts.driver.devices if device.architecture]
    return bool(architectures) and max(architectures) < release.oldest_gpu


def _toolkit_fits(found: str, needed: str) -> bool:
    if needed == "11.0":  # CUDA 11.1 renamed cuSOLVER's DLL
        return found == needed
    return same_cuda(found, needed) and numbers_in(found) >= numbers_in(needed)


def _same_series(first: str, second: str) -> bool:
    return numbers_in(first)[:2] == numbers_in(second)[:2]


def _distributions(facts: Facts, ecosystem: Ecosystem) -> list[Package]:
    names = facts.build.recipe.distributions
    return [p for p in facts.packages.all if p.ecosystem is ecosystem and names.fullmatch(p.name)]


def _removal_before(facts: Facts, coming: Sequence[Pin], beside: PackageRef) -> list[Action]:
    """Return any removal needed first. A framework's distributions share files, so all must go before one is added."""
    recipe, present, names = facts.build.recipe, _distributions(facts, beside.ecosystem), [pin.name for pin in coming]
    leaving = [package for package in present if package.name not in names]
    users = [user for package in leaving for user in users_of(package, facts.packages)]
    if leaving and any(map(recipe.distributions.fullmatch, names)) and all(recipe.is_own(u.name) for u in users):
        return [Action(Verb.REMOVE, tuple(Pin(package.name) for package in present), beside)]
    return []
