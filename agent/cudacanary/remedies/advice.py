"""Choose the newest build of a framework that fits a machine, and say why, or why there is none."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.frameworks.offers import Needs, Obstacle, Offer
from cudacanary.frameworks.recipe import Recipe
from cudacanary.inventory.nvidia import compatibility
from cudacanary.inventory.nvidia.driver import Driver
from cudacanary.inventory.packages.versions import without_label
from cudacanary.messages import Message, Sentence, listing, say, verbatim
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


def choose(recipe: Recipe, needs: Needs) -> Choice:
    choice = _choose(recipe, needs)
    if recipe.has_left_windows and needs.system == "windows":
        remark = say("On Windows, the current releases of {name} use the GPU only in WSL2.", name=recipe.name)
        return replace(choice, remarks=(*choice.remarks, remark))
    return choice


def _choose(recipe: Recipe, needs: Needs) -> Choice:
    name, system = recipe.name, needs.system.capitalize()
    if not (offers := recipe.offers()):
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
        return say("{build} is the newest that cudacanary knows, and it fits.", build=_named(offer))
    commonest = max(Obstacle, key=lambda each: sum(each in obstacles for obstacles in passed_over))
    reason = _NEWEST_BECAUSE[commonest.name]
    return reason(build=_named(offer), gpus=_gpus(needs), python=needs.python, glibc=needs.glibc)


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
    return why(names=names, build=_named(nearest), changes=listing(needed))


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


def _named(offer: Offer) -> Message:
    version = without_label(offer.version)
    return say("{name} {version} for CUDA {cuda}", name=offer.distribution, version=version, cuda=offer.cuda)


def _gpus(needs: Needs) -> Message:
    return listing(f"sm_{gpu}" for gpu in needs.gpus)


def _pythons(offer: Offer, needs: Needs) -> Message:
    ranges = [part.python_range for part in offer.with_add_ons(needs)]
    first, last = dotted(max(first for first, _ in ranges)), dotted(min(last for _, last in ranges))
    return verbatim(first) if first == last else say("{first} to {last}", first=first, last=last)
