"""Choose the framework build that fits the GPUs and the driver, for `advise` and for a fix."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.checks.facts import Facts
from cudacanary.frameworks.offers import Needs, Obstacle, Offer
from cudacanary.frameworks.recipe import Recipe
from cudacanary.inventory.nvidia import compatibility
from cudacanary.inventory.nvidia.compatibility import driver_runs
from cudacanary.inventory.nvidia.driver import Driver
from cudacanary.inventory.packages.versions import without_label
from cudacanary.messages import Message, Sentence, listing, paragraph, say, verbatim
from cudacanary.model.fix import Pin
from cudacanary.model.remedies import Release
from cudacanary.remedies.frameworks import restore_framework, switch
from cudacanary.remedies.pins import wheel_pin
from cudacanary.remedies.plan import Plan
from cudacanary.system.host import Host, glibc_version
from cudacanary.text import dotted, numbers_in

_X86_64 = ("x86_64", "amd64")

# The keys name the `Obstacle` that rules out the later builds.
_NEWEST_BECAUSE = {
    "ADD_ON": Sentence("{build} is the newest that fits: no xformers with GPU kernels is known for a later one."),
    "GPU": Sentence("{build} is the newest that fits: later builds have no code for {gpus}."),
    "DRIVER": Sentence("{build} is the newest that fits: later builds need a newer driver."),
    "PYTHON": Sentence("{build} is the newest that fits: later builds have no wheel for Python {python}."),
    "GLIBC": Sentence("{build} is the newest that fits: later builds need a newer glibc than {glibc}."),
}


class Choice(Struct, frozen=True):
    offer: Offer | None
    why: Message
    remarks: tuple[Message, ...] = ()
    """What else the user has to do or know for the build to work."""
    is_beyond_tables: bool = False


def needs_of(host: Host, driver: Driver, python: str | None, add_ons: Sequence[str]) -> Needs:
    return Needs(
        system=host.system if host.machine.lower() in _X86_64 else f"{host.system} {host.machine}",
        gpus=tuple(dict.fromkeys(device.architecture for device in driver.usable if device.architecture)),
        driver_cuda=driver.cuda,
        python=python,
        glibc=None if host.windows else glibc_version(),
        add_ons=tuple(add_ons),
    )


def choose(recipe: Recipe, needs: Needs, among: Sequence[Offer] | None = None) -> Choice:
    """Choose the first build that fits, of the framework's offers or of those in `among`."""
    choice = _choose(recipe, needs, recipe.offers() if among is None else among)
    if recipe.has_left_windows and needs.system == "windows":
        remark = say("On Windows, the current releases of {name} use the GPU only in WSL2.", name=recipe.name)
        return replace(choice, remarks=(*choice.remarks, remark))
    return choice


def _choose(recipe: Recipe, needs: Needs, offers: Sequence[Offer]) -> Choice:
    name, system = recipe.name, needs.system.capitalize()
    if not offers:
        why = say("cudacanary has no table of the releases of {name}, so it can name none.", name=name)
        return Choice(None, why, is_beyond_tables=True)
    if not (offers := [offer for offer in offers if needs.system in offer.systems]):
        why = say("cudacanary knows no CUDA build of {name} for {system}.", name=name, system=system)
        return Choice(None, why, is_beyond_tables=True)
    if unknown := [f"sm_{gpu}" for gpu in needs.gpus if not compatibility.is_known_gpu(gpu)]:
        why = say("{gpu} is beyond cudacanary's tables, so it does not know which builds fit it.", gpu=unknown[0])
        return Choice(None, why, is_beyond_tables=True)
    passed_over: list[set[Obstacle]] = []
    for offer in offers:
        if not (obstacles := offer.obstacles(needs)):
            return Choice(offer, _why(offer, passed_over, needs), tuple(_remarks(offer, needs)))
        passed_over.append(obstacles)
    return Choice(None, _why_none(recipe, offers, needs))


def _why(offer: Offer, passed_over: Sequence[set[Obstacle]], needs: Needs) -> Message:
    if not passed_over:
        return say("{build} is the newest that cudacanary knows, and it fits.", build=named(offer))
    commonest = max(Obstacle, key=lambda each: sum(each in obstacles for obstacles in passed_over))
    reason = _NEWEST_BECAUSE[commonest.name]
    return reason(build=named(offer), gpus=_gpus(needs), python=needs.python, glibc=needs.glibc)


def _why_none(recipe: Recipe, offers: Sequence[Offer], needs: Needs) -> Message:
    """Explain why no build fits, and what would have to change, unless that is the GPU."""
    names = listing([recipe.name, *needs.add_ons], 4)
    candidates = [offer for offer in offers if not offer.obstacles(needs) & {Obstacle.GPU, Obstacle.ADD_ON}]
    if not candidates:
        why = Sentence("No release of {names} that cudacanary knows is built for {gpus} on {system}.")
        return why(names=names, gpus=_gpus(needs), system=needs.system.capitalize())
    nearest = min(candidates, key=lambda offer: len(offer.obstacles(needs)))
    glibc = max((part.glibc for part in nearest.with_add_ons(needs)), key=numbers_in)
    changes = {
        Obstacle.DRIVER: say("driver {branch} or later", branch=_oldest_driver(nearest, needs)),
        Obstacle.PYTHON: say("Python {versions}", versions=_pythons(nearest, needs)),
        Obstacle.GLIBC: say("glibc {glibc} or later", glibc=glibc),
    }
    needed = (change for obstacle, change in changes.items() if obstacle in nearest.obstacles(needs))
    why = Sentence("No release of {names} that cudacanary knows fits here. {build} would, with {changes}.")
    return why(names=names, build=named(nearest), changes=listing(needed))


def _remarks(offer: Offer, needs: Needs) -> Iterator[Message]:
    if not needs.python:
        yield say("It needs Python {versions}.", versions=_pythons(offer, needs))
    if not needs.driver_cuda:
        yield say("It needs driver {branch} or later.", branch=_oldest_driver(offer, needs))
        if old := next(filter(None, map(compatibility.old_generation, needs.gpus)), None):
            yield say("Drivers after the {branch} series no longer support this GPU.", branch=old.last_driver)
    if offer.needs_toolkit and offer.cudnn:
        remark = Sentence("It also needs the CUDA Toolkit {cuda} and cuDNN {cudnn}, which pip does not install.")
        yield remark(cuda=offer.cuda, cudnn=offer.cudnn)
    elif offer.needs_toolkit:
        yield say("It also needs the CUDA Toolkit {cuda}, which pip does not install.", cuda=offer.cuda)
    if prelude := offer.prelude:
        yield say("Run `{prelude}` before the first session, so that it finds its CUDA libraries.", prelude=prelude)
    if compiled := [part.distribution for part in offer.with_add_ons(needs) if part.has_only_ptx(needs)]:
        yield say("{names} has only PTX for this GPU, so its first run compiles for minutes.", names=listing(compiled))


def _oldest_driver(offer: Offer, needs: Needs) -> str:
    in_full = [part.cuda for part in offer.with_add_ons(needs) if part.has_only_ptx(needs)]
    drivers = (
        compatibility.oldest_driver(offer.cuda, needs.system),
        *map(compatibility.first_branch_for, in_full),
        *map(compatibility.first_branch_for_gpu, needs.gpus),
    )
    return max(map(str, filter(None, drivers)), key=numbers_in)


def named(offer: Offer) -> Message:
    version = without_label(offer.version)
    return say("{name} {version} for CUDA {cuda}", name=offer.distribution, version=version, cuda=offer.cuda)


def _gpus(needs: Needs) -> Message:
    return listing(f"sm_{gpu}" for gpu in needs.gpus)


def _pythons(offer: Offer, needs: Needs) -> Message:
    ranges = [part.python_range for part in offer.with_add_ons(needs)]
    first, last = dotted(max(first for first, _ in ranges)), dotted(min(last for _, last in ranges))
    return verbatim(first) if first == last else say("{first} to {last}", first=first, last=last)


def build_for_this_gpu(facts: Facts) -> Plan | None:
    """Plan to install the build that last worked on these GPUs, a variant of this release, or the newest that fits."""
    build, driver, good = facts.build, facts.driver, facts.last_good
    cuda = good.frameworks.get(build.name)
    same_gpus = set(good.gpus) >= {device.name for device in driver.usable}
    if cuda and same_gpus and driver_runs(driver.cuda or cuda, cuda) and facts.changed_parts:
        return restore_framework(facts)
    needs = _needs(facts)
    return _variant(facts, needs) or (_known_build(facts, needs) if needs.gpus and _is_in_tables(facts) else None)


def _is_in_tables(facts: Facts) -> bool:
    """Return whether the tables reach the installed release. If not, a build of it may fit, and none may replace it."""
    build, needs = facts.build, _needs(facts)
    offers = [offer for offer in build.recipe.offers() if needs.system in offer.systems]
    installed, newest = numbers_in(build.version), max((numbers_in(offer.version) for offer in offers), default=None)
    if not newest or installed <= newest:
        return True
    # A later patch release has the builds of its series.
    return installed[:2] == newest[:2] and all(o.obstacles(needs) for o in offers if numbers_in(o.version) == newest)


def why_no_build(facts: Facts, what_to_look_for: Message) -> Plan:
    choice = choose(facts.build.recipe, _needs(facts))
    if not _is_in_tables(facts):
        unknown = Sentence("{build} is newer than cudacanary's tables, so it cannot tell which of its builds fits.")
        return Plan(paragraph([what_to_look_for, unknown(build=facts.build)]))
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
