"""Answer `advise`: the releases of some packages that suit each other and a machine.

The tables answer for the frameworks and their add-ons, with no network. For any other package an installer's resolver
does the solving, and the tables limit it to the frameworks' releases that fit.
"""

from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from cudacanary.errors import CanaryError
from cudacanary.frameworks.offers import Needs, Offer
from cudacanary.frameworks.recipe import Recipe
from cudacanary.frameworks.registry import recipes
from cudacanary.installers.resolving import IndexResolver, InstallerRefused
from cudacanary.installers.tools import install_arguments
from cudacanary.inventory.packages.versions import without_label
from cudacanary.messages import Message, Sentence, listing, say
from cudacanary.model.fix import Pin
from cudacanary.remedies.builds import Choice, choose, named
from cudacanary.text import dotted, numbers_in


class Answer(Struct, frozen=True):
    why: Message
    installs: tuple[tuple[str, ...], ...] = ()
    """The arguments of each `pip install`, in order. None if nothing fits."""
    remarks: tuple[Message, ...] = ()


class _Wanted(Struct, frozen=True):
    """A framework, with the versions that the user allows of it and of each add-on."""

    recipe: Recipe
    versions: SpecifierSet
    add_ons: dict[str, SpecifierSet]

    def offers(self) -> list[Offer]:
        offers = self.recipe.offers()
        pinned = next((each.version for each in self.versions if each.operator == "==" and "*" not in each.version), "")
        allowed = [each for each in offers if self.versions.contains(each.version)]
        same_series = (each for each in offers if _series(each.version) == _series(pinned))
        allowed = allowed or [each.as_patch_release(without_label(pinned)) for each in same_series]
        return [each for each in allowed if self.versions.contains(each.version) and self._allows_add_ons(each)]

    def choose(self, needs: Needs, is_allowed: Callable[[Offer], bool] = lambda _: True) -> Choice:
        return choose(self.recipe, replace(needs, add_ons=tuple(self.add_ons)), [*filter(is_allowed, self.offers())])

    def fitting(self, needs: Needs) -> list[Offer]:
        needs = replace(needs, add_ons=tuple(self.add_ons))
        return [each for each in self.offers() if needs.system in each.systems and not each.obstacles(needs)]

    def _allows_add_ons(self, offer: Offer) -> bool:
        given = {name: offer.add_ons.get(name) for name, versions in self.add_ons.items() if versions}
        return all(
            each and self.add_ons[name].contains(each.version.removesuffix(".*")) for name, each in given.items()
        )


class Question:
    def __init__(self, words: Sequence[str]) -> None:
        """Read requirements such as 'torch==2.5.1'. Raises CanaryError."""
        owners = {name: recipe for recipe in recipes() for offer in recipe.offers() for name in offer.add_ons}
        wanted: dict[str, _Wanted] = {}
        self._others: dict[str, Requirement] = {}
        for need in map(_requirement, words):
            name = canonicalize_name(need.name)
            if not (recipe := owners.get(name) or next((each for each in recipes() if each.is_own(name)), None)):
                self._others[name] = need
                continue
            if need.extras:
                raise CanaryError(say("give {name} without an extra, since the advice chooses that", name=name))
            each = wanted.get(recipe.name) or _Wanted(recipe, SpecifierSet(), {})
            each.add_ons.update({name: need.specifier} if name in owners else {})
            wanted[recipe.name] = each if name in owners else replace(each, versions=each.versions & need.specifier)
        # The one that brings its own CUDA libraries goes first.
        self._frameworks = sorted(wanted.values(), key=_can_borrow)
        if not all(map(_can_borrow, self._frameworks[1:])):
            clash = Sentence(
                "{names} each pin their own CUDA libraries: ask for one at a time, each for its own environment"
            )
            raise CanaryError(clash(names=listing((name for name, each in wanted.items() if not _can_borrow(each)), 5)))
        if unknown := next((each for each in self._frameworks if each.recipe.offers() and not each.offers()), None):
            raise CanaryError(say("cudacanary's tables have no such release of {name}", name=unknown.recipe.name))

    def answer(self, needs: Needs, resolver: IndexResolver) -> Answer:
        """Raises CanaryError if the index cannot be asked."""
        if any(not each.choose(needs).offer for each in self._frameworks) or not self._others:
            return _from_tables(self._frameworks, needs)
        compiled = [name for name, need in self._others.items() if resolver.has_only_source(str(need), name)]
        ready = {name: need for name, need in self._others.items() if name not in compiled}
        frameworks, versions = self._frameworks, dict[str, str]()
        if ready:
            own = [name for each in frameworks for name in (each.fitting(needs)[0].distribution, *each.add_ons)]
            try:
                versions = resolver.resolve([*map(str, ready.values()), *own], list(self._constraints(needs)))
            except InstallerRefused as error:
                none = Sentence("No release of {names} goes with a framework that fits here. {reason}")
                return Answer(none(names=listing(ready), reason=error.message))
            frameworks = sorted(self._as_resolved(versions), key=_can_borrow)
        answer = _from_tables(frameworks, needs) if frameworks else Answer(say("These need no GPU framework."), ((),))
        if not answer.installs:
            return answer
        pins = [Pin(name, f"=={versions[name]}", extras=tuple(need.extras)) for name, need in ready.items()]
        installs = [(*answer.installs[0], *install_arguments(pins)), *answer.installs[1:]]
        installs += [("--no-build-isolation", *(str(self._others[name]) for name in compiled))] * bool(compiled)
        why, remarks = answer.why, list(answer.remarks)
        if ready and frameworks:
            beside = Sentence("The newest that goes with a build which fits is {packages}, with {build}.")
            build = frameworks[0].choose(needs).offer
            why = beside(packages=listing(f"{name} {versions[name]}" for name in ready), build=build and named(build))
            unknown = Sentence(
                "The tables do not say which GPUs {names} has kernels for. `cudacanary check` reads that."
            )
            remarks.append(unknown(names=listing(ready)))
        if compiled:
            source = Sentence(
                "{names} has no wheel here. Compiling it needs the CUDA Toolkit of the framework's release."
            )
            remarks.append(source(names=listing(compiled)))
        return Answer(why, tuple(filter(None, installs)), tuple(remarks))

    def _all_frameworks(self) -> list[_Wanted]:
        """Return the frameworks that were asked for, and all others, which another package may require."""
        asked = {each.recipe.name: each for each in self._frameworks}
        return [asked.get(recipe.name) or _Wanted(recipe, SpecifierSet(), {}) for recipe in recipes()]

    def _constraints(self, needs: Needs) -> Iterator[str]:
        """Yield each framework's releases that fit. Other packages are compiled for the default index's builds."""
        for wanted in self._all_frameworks():
            fitting = wanted.fitting(needs)
            good = {_series(each.version) for each in [each for each in fitting if not each.index] or fitting}
            for name in {each.distribution for each in wanted.recipe.offers()}:
                bad = {_series(each.version) for each in wanted.recipe.offers()} - good
                limits = [f">={dotted(min(good))}", f"<{max(good)[0]}.{max(good)[1] + 1}"] if good else ["<0"]
                yield name + ",".join([*limits, *(f"!={dotted(each)}.*" for each in bad), *map(str, wanted.versions)])
            yield from (f"{name}{versions}" for name, versions in wanted.add_ons.items())

    def _as_resolved(self, versions: dict[str, str]) -> Iterator[_Wanted]:
        for wanted in self._all_frameworks():
            names = (each.distribution for each in wanted.recipe.offers())
            if version := next(filter(None, map(versions.get, names)), None):
                yield replace(wanted, versions=SpecifierSet(f"=={without_label(version)}"))


def _from_tables(frameworks: Sequence[_Wanted], needs: Needs) -> Answer:
    """Choose the newest build of the first framework whose libraries the others can borrow."""
    first, *others = frameworks
    if unfit := next((choice for each in frameworks if not (choice := each.choose(needs)).offer), None):
        return Answer(unfit.why, (), unfit.remarks)

    def beside(lender: Offer) -> list[Choice]:
        return [each.choose(needs, lambda offer: offer.can_borrow_from(lender)) for each in others]

    choice = first.choose(needs, lambda offer: all(each.offer for each in beside(offer)))
    if not choice.offer:
        clash = Sentence(
            "No builds of {names} that fit here can share CUDA's libraries. Give each its own environment."
        )
        return Answer(clash(names=listing(each.recipe.name for each in frameworks)))
    borrowers = beside(choice.offer)
    offers = [each.offer for each in borrowers if each.offer]
    pins = [*choice.offer.pins(replace(needs, add_ons=tuple(first.add_ons)))]
    pins += (Pin(each.distribution, f"=={each.version}") for each in offers)
    why = choice.why
    if offers:
        why = say(
            "{builds} fit, and share one set of CUDA libraries.", builds=listing(map(named, [choice.offer, *offers]))
        )
    elif first.versions or any(first.add_ons.values()):
        why = say("{build} fits.", build=named(choice.offer))
    remarks = dict.fromkeys(remark for each in (choice, *borrowers) for remark in each.remarks)
    return Answer(why, (tuple(install_arguments(pins)),), tuple(remarks))


def _requirement(word: str) -> Requirement:
    try:
        need = Requirement(word)
    except InvalidRequirement:
        need = None
    if not need or need.url or need.marker:
        raise CanaryError(
            say("{text} is no package. Give a name, or one with a version, as in torch==2.5.1", text=repr(word))
        )
    return need


def _can_borrow(wanted: _Wanted) -> bool:
    return any(offer.borrows_from for offer in wanted.recipe.offers())


def _series(version: str) -> tuple[int, ...]:
    return numbers_in(version)[:2]
