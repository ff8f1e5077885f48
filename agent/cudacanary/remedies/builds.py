"""Plan the install of a framework build that suits the GPUs and the driver."""

from cudacanary.checks.facts import Facts
from cudacanary.frameworks.offers import Needs, Offer
from cudacanary.inventory.nvidia.compatibility import driver_runs
from cudacanary.inventory.packages.versions import without_label
from cudacanary.messages import Message, Sentence, listing, paragraph, say
from cudacanary.model.fix import Pin
from cudacanary.model.remedies import Release
from cudacanary.remedies.advice import choose, needs_of
from cudacanary.remedies.frameworks import restore_framework, switch
from cudacanary.remedies.pins import wheel_pin
from cudacanary.remedies.plan import Plan
from cudacanary.text import dotted


def build_for_this_gpu(facts: Facts) -> Plan | None:
    """Plan to install the build that last worked on these GPUs, a variant of this release, or the newest that fits."""
    build, driver, good = facts.build, facts.driver, facts.last_good
    cuda = good.frameworks.get(build.name)
    same_gpus = set(good.gpus) >= {device.name for device in driver.usable}
    if cuda and same_gpus and driver_runs(driver.cuda or cuda, cuda) and facts.changed_parts:
        return restore_framework(facts)
    needs = _needs(facts)
    return _variant(facts, needs) or (_known_build(facts, needs) if needs.gpus else None)


def why_no_build(facts: Facts, what_to_look_for: Message) -> Plan:
    choice = choose(facts.build.recipe, _needs(facts))
    if choice.offer:  # the best build is already installed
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


def _known_build(facts: Facts, needs: Needs) -> Plan | None:
    build, recipe = facts.build, facts.build.recipe
    own_release = (offer for offer in recipe.offers() if offer.is_for(build.version, offer.cuda))
    same = next((offer for offer in own_release if needs.system in offer.systems and not offer.obstacles(needs)), None)
    choice = choose(recipe, needs)
    if not (offer := same or choice.offer) or offer.is_for(build.version, build.cuda):
        return None
    release = Release(offer.distribution, offer.version, offer.cuda, extras=offer.extras)
    summary = paragraph([_install(release), *(() if same else (choice.why, *choice.remarks))])
    # The dependencies of another release, such as its cuDNN and NumPy, are unknown until it is installed.
    if others := [other.name for other in facts.neighbours if other.cuda]:
        warning = Sentence("That would also change libraries that {names} uses, so give it an environment of its own.")
        return Plan(paragraph([summary, warning(names=listing(others))]))
    return switch(facts, release, summary, _accompanying_pins(offer, needs, facts))


def _accompanying_pins(offer: Offer, needs: Needs, facts: Facts) -> list[Pin]:
    """Return pins for a build's add-ons and constraints. An add-on's pin must not match the installed CPU build."""
    _, *add_ons = offer.with_add_ons(needs)
    return [*(wheel_pin(each.distribution, each.version, facts.packages) for each in add_ons), *offer.limits(needs)]


def _needs(facts: Facts) -> Needs:
    """Return the `Needs` that `advise` would use, including the framework's installed compiled add-ons."""
    inventory, wheels = facts.inventory, facts.packages.wheels
    known = dict.fromkeys(name for offer in facts.build.recipe.offers() for name in offer.add_ons)
    add_ons = [name for name in known if name in wheels and wheels[name].binaries]
    return needs_of(inventory.host, facts.driver, dotted(inventory.environment.version), add_ons)


def _install(release: Release) -> Message:
    name, version = release.distribution, release.version
    return say("Install the CUDA {cuda} build, {name} {version}.", cuda=release.cuda, name=name, version=version)
