"""Choose the newest build of a framework that fits a machine, and say why, or why there is none."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.frameworks.offers import Needs, Obstacle, Offer
from cudacanary.frameworks.recipe import Recipe
from cudacanary.inventory.nvidia.compatibility import (
    first_branch_for,
    first_branch_for_gpu,
    is_known_gpu,
    old_generation,
    oldest_driver,
)
from cudacanary.inventory.nvidia.driver import Driver
from cudacanary.inventory.packages.versions import without_label
from cudacanary.sentences import advice as say
from cudacanary.sentences.lists import listing
from cudacanary.sentences.message import Message, verbatim
from cudacanary.system.host import Host, glibc_version
from cudacanary.text import dotted, numbers_in

_X86_64 = ("x86_64", "amd64")


class Choice(Struct, frozen=True):
    offer: Offer | None
    why: Message
    remarks: tuple[Message, ...] = ()
    """What else has to be done or known for it to work."""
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
        return replace(choice, remarks=(*choice.remarks, say.ONLY_THROUGH_WSL(name=recipe.name)))
    return choice


def _choose(recipe: Recipe, needs: Needs) -> Choice:
    if not (offers := recipe.offers()):
        return Choice(None, say.NO_TABLE(name=recipe.name), is_beyond_tables=True)
    if not (offers := [offer for offer in offers if needs.system in offer.systems]):
        return Choice(
            None, say.NOT_FOR_SYSTEM(name=recipe.name, system=needs.system.capitalize()), is_beyond_tables=True
        )
    if unknown := [gpu for gpu in needs.gpus if not is_known_gpu(gpu)]:
        return Choice(None, say.BEYOND_TABLES(gpu=f"sm_{unknown[0]}"), is_beyond_tables=True)
    passed_over: list[set[Obstacle]] = []
    for offer in offers:
        if not (obstacles := offer.obstacles(needs)):
            return Choice(offer, _why(offer, passed_over, needs), tuple(_remarks(offer, needs)))
        passed_over.append(obstacles)
    return Choice(None, _why_none(recipe, offers, needs))


def _why(offer: Offer, passed_over: Sequence[set[Obstacle]], needs: Needs) -> Message:
    if not passed_over:
        return say.IS_NEWEST(build=_named(offer))
    commonest = max(Obstacle, key=lambda each: sum(each in obstacles for obstacles in passed_over))
    reason = say.NEWEST_BECAUSE[commonest.name]
    return reason(build=_named(offer), gpus=_gpus(needs), python=needs.python, glibc=needs.glibc)


def _why_none(recipe: Recipe, offers: Sequence[Offer], needs: Needs) -> Message:
    """What would have to change, where that is not the GPU."""
    names = listing([recipe.name, *needs.add_ons], 4)
    within_reach = [offer for offer in offers if not offer.obstacles(needs) & {Obstacle.GPU, Obstacle.ADD_ON}]
    if not within_reach:
        return say.NONE_HAS_CODE(names=names, gpus=_gpus(needs), system=needs.system.capitalize())
    nearest = min(within_reach, key=lambda offer: len(offer.obstacles(needs)))
    changes = {
        Obstacle.DRIVER: say.WITH_DRIVER(branch=_oldest_driver(nearest, needs)),
        Obstacle.PYTHON: say.WITH_PYTHON(versions=_pythons(nearest, needs)),
        Obstacle.GLIBC: say.WITH_GLIBC(glibc=max((p.glibc for p in nearest.with_add_ons(needs)), key=numbers_in)),
    }
    needed = (change for obstacle, change in changes.items() if obstacle in nearest.obstacles(needs))
    return say.ONLY_WITH(names=names, build=_named(nearest), changes=listing(needed))


def _remarks(offer: Offer, needs: Needs) -> Iterator[Message]:
    if not needs.python:
        yield say.ANY_PYTHON(versions=_pythons(offer, needs))
    if not needs.driver_cuda:
        yield say.ANY_DRIVER(branch=_oldest_driver(offer, needs))
        if old := next(filter(None, map(old_generation, needs.gpus)), None):
            yield say.LAST_DRIVER(branch=old.last_driver)
    if offer.needs_toolkit and offer.cudnn:
        yield say.NEEDS_TOOLKIT_AND_CUDNN(cuda=offer.cuda, cudnn=offer.cudnn)
    elif offer.needs_toolkit:
        yield say.NEEDS_TOOLKIT(cuda=offer.cuda)
    if offer.prelude:
        yield say.NEEDS_PRELUDE(prelude=offer.prelude)
    if compiled := [part.distribution for part in offer.with_add_ons(needs) if part.has_only_ptx(needs)]:
        yield say.COMPILES_FIRST(names=listing(compiled))


def _oldest_driver(offer: Offer, needs: Needs) -> str:
    in_full = [part.cuda for part in offer.with_add_ons(needs) if part.has_only_ptx(needs)]
    drivers = (
        oldest_driver(offer.cuda, needs.system),
        *map(first_branch_for, in_full),
        *map(first_branch_for_gpu, needs.gpus),
    )
    return max(map(str, filter(None, drivers)), key=numbers_in)


def _named(offer: Offer) -> Message:
    return say.BUILD(name=offer.distribution, version=without_label(offer.version), cuda=offer.cuda)


def _gpus(needs: Needs) -> Message:
    return listing(f"sm_{gpu}" for gpu in needs.gpus)


def _pythons(offer: Offer, needs: Needs) -> Message:
    ranges = [part.python_range for part in offer.with_add_ons(needs)]
    first, last = dotted(max(first for first, _ in ranges)), dotted(min(last for _, last in ranges))
    return verbatim(first) if first == last else say.RANGE(first=first, last=last)
