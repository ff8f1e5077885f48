"""Plans for a build of the framework that suits the GPUs and the driver."""

from cudacanary.checks.facts import Facts
from cudacanary.frameworks.offers import Needs, Offer
from cudacanary.inventory.nvidia.compatibility import driver_runs
from cudacanary.inventory.packages.versions import without_label
from cudacanary.messages import Message, listing, paragraph, say
from cudacanary.model.fix import Pin
from cudacanary.model.remedies import Release
from cudacanary.remedies.advice import choose, needs_of
from cudacanary.remedies.frameworks import restore_framework, switch
from cudacanary.remedies.pins import wheel_pin
from cudacanary.remedies.plan import Plan
from cudacanary.text import dotted


def build_for_this_gpu(facts: Facts) -> Plan | None:
    """The plan for the build that last worked on this hardware, a variant of this release, or the newest that fits."""
    build, driver, good = facts.build, facts.driver, facts.last_good
    cuda = good.frameworks.get(build.name)
    same_gpus = set(good.gpus) >= {device.name for device in driver.usable}
    if cuda and same_gpus and driver_runs(driver.cuda or cuda, cuda) and facts.moved_parts:
        return restore_framework(facts)
    needs = _needs(facts)
    return _variant(facts, needs) or (_offered(facts, needs) if needs.gpus else None)


def why_no_build(facts: Facts, what_to_look_for: Message) -> Plan:
    choice = choose(facts.build.recipe, _needs(facts))
    if choice.offer:  # it is the one that is installed
        return Plan(what_to_look_for)
    return Plan(paragraph([what_to_look_for, choice.why]) if choice.is_beyond_tables else choice.why)


def _variant(facts: Facts, needs: Needs) -> Plan | None:
    build = facts.build
    if not (release := build.recipe.variant_for(build, list(needs.gpus), needs.driver_cuda)):
        return None
    tag = release.version.partition("+")[2]
    own_add_ons = (each.package for each in facts.add_ons if build.recipe.add_on_series(build, each.package.name))
    along = [Pin(package.name, f"=={without_label(package.version)}+{tag}") for package in own_add_ons]
    return switch(facts, release, _install(release), along)


def _offered(facts: Facts, needs: Needs) -> Plan | None:
    build, recipe = facts.build, facts.build.recipe
    own_release = (offer for offer in recipe.offers() if offer.is_for(build.version, offer.cuda))
    same = next((offer for offer in own_release if needs.system in offer.systems and not offer.obstacles(needs)), None)
    choice = choose(recipe, needs)
    if not (offer := same or choice.offer) or offer.is_for(build.version, build.cuda):
        return None
    release = Release(offer.distribution, offer.version, offer.cuda, extras=offer.extras)
    summary = paragraph([_install(release), *(() if same else (choice.why, *choice.remarks))])
    # What another release brings along, such as its cuDNN and its NumPy, is not known before it is installed.
    if others := [other.name for other in facts.neighbours if other.cuda]:
        return Plan(
            paragraph(
                [
                    summary,
                    say(
                        "That would also change libraries that {names} uses, so give it an environment of its own.",
                        names=listing(others),
                    ),
                ]
            )
        )
    return switch(facts, release, summary, _along(offer, needs, facts))


def _along(offer: Offer, needs: Needs, facts: Facts) -> list[Pin]:
    """Its add-ons and its constraints. An add-on's pin must not take the installed CPU build for a match."""
    _, *add_ons = offer.with_add_ons(needs)
    return [*(wheel_pin(each.distribution, each.version, facts.packages) for each in add_ons), *offer.limits(needs)]


def _needs(facts: Facts) -> Needs:
    """Those of `advise`, for the framework with the compiled add-ons that it has here."""
    inventory, wheels = facts.inventory, facts.packages.wheels
    known = dict.fromkeys(name for offer in facts.build.recipe.offers() for name in offer.add_ons)
    add_ons = [name for name in known if name in wheels and wheels[name].binaries]
    return needs_of(inventory.host, facts.driver, dotted(inventory.environment.version), add_ons)


def _install(release: Release) -> Message:
    return say(
        "Install the CUDA {cuda} build, {name} {version}.",
        cuda=release.cuda,
        name=release.distribution,
        version=release.version,
    )
