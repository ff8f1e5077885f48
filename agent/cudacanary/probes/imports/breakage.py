"""The finding for imports that fail for one cause."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from cudacanary.inventory.packages import Package
from cudacanary.inventory.packages.installed import Dependency
from cudacanary.model.culprits import Culprit, FileRef, PackageRef
from cudacanary.model.finding import Evidence, Finding, Severity
from cudacanary.model.imports import Import, Origin
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import Advice, InOrder, PutBack, Remedy, Satisfy
from cudacanary.model.snapshot import Snapshot
from cudacanary.probes.imports.blame import Blame, Clues
from cudacanary.sentences import imports as say
from cudacanary.sentences.lists import listing
from cudacanary.sentences.message import Message, verbatim

_IMPORTS_SHOWN = 3


class Casualty(Struct, frozen=True):
    """One import that fails, and that the user's work depends on."""

    key: str
    tried: Import
    clues: Clues
    package: Package | None
    """The one that holds it."""
    blame: Blame
    good: Snapshot | None
    """The state that the blame compares with."""
    has_worked: bool

    @property
    def culprits(self) -> tuple[Culprit, ...]:
        """What changed, or else the package that raised the error and those that it names."""
        if self.blame.culprits:
            return self.blame.culprits
        wheels = self.clues.inventory.packages.wheels
        involved = [*self.clues.passed_through[:1], *(wheels[name] for name in self.clues.named if name in wheels)]
        packages = dict.fromkeys(involved or filter(None, [self.package]))
        return tuple(package.ref for package in packages) or (FileRef(self.tried.module),)

    @property
    def victim(self) -> tuple[str, str | Message]:
        """What is broken, without and with its version. Where its package is to blame, that is the user's file."""
        if self.tried.origin is Origin.TEST:
            return str(say.THE_TEST()), say.THE_TEST()
        is_blamed = not self.package or self.package.ref in self.blame.culprits
        if self.tried.file and (is_blamed or self.tried.origin is Origin.ON_DEMAND):
            return Path(self.tried.file).name, Path(self.tried.file).name
        return (self.package.name, str(self.package)) if self.package else (self.tried.module, self.tried.module)


def finding_for(casualties: Sequence[Casualty]) -> Finding:
    """The first of them gives the error."""
    first, failure = casualties[0], casualties[0].clues.failure
    details = [*map(_where, casualties[:_IMPORTS_SHOWN])]
    if more := len(casualties[_IMPORTS_SHOWN:]):
        details.append(say.MORE_IMPORTS(more, count=more))
    details += [verbatim(text) for text in (failure.error and failure.message, failure.more) if text]
    details += [say.RAISED_IN(file=failure.raised_in)] if failure.raised_in else []
    return Finding(
        Kind.TEST_FAILED if first.tried.origin is Origin.TEST else Kind.IMPORT_FAILED,
        Severity.ERROR,
        _message(first, list(dict.fromkeys(each.victim[1] for each in casualties))),
        first.culprits,
        _remedy(first),
        tuple(details),
        Evidence(raised_in=failure.raised_in),
        victims=tuple(dict.fromkeys(each.victim[0] for each in casualties)),
    )


def _where(casualty: Casualty) -> Message:
    tried = casualty.tried
    if tried.origin is Origin.TEST:
        return say.COMMAND_FAILS(command=tried.module)
    return say.LINE_FAILS(line=tried, file=tried.file) if tried.file else say.STATEMENT_FAILS(line=tried)


def _message(first: Casualty, victims: list[str | Message]) -> Message:
    culprits, error = first.blame.culprits, first.clues.failure.message
    if not first.has_worked or not culprits:
        if first.tried.origin is Origin.TEST:
            return say.TEST_FAILS(error=error)
        return say.FAIL_TO_IMPORT(len(victims), victims=listing(victims, 2), error=error)
    if not (others := [victim for victim in victims if str(victim) not in map(str, culprits)]):
        return say.NO_LONGER_IMPORTS(package=victims[0], error=error)
    broken = listing(others, 2)
    if not first.blame.is_sure:
        return say.CHANGE_BROKE(culprits=listing((each.name for each in culprits), 2), victims=broken, error=error)
    if first.blame.is_removal:
        return say.REMOVAL_BROKE(names=listing(culprits, 2), victims=broken, error=error)
    return say.BROKE(culprit=culprits[0], victims=broken, error=error)


def _remedy(casualty: Casualty) -> Remedy:
    blame, good, clues = casualty.blame, casualty.good, casualty.clues
    if good and blame.packages:
        put_back = PutBack(blame.packages, good.packages_and_variables, are_suspects=not blame.is_sure)
        return put_back if casualty.has_worked else InOrder((put_back, Advice(say.IF_IT_EVER_WORKED())))
    if good and blame.culprits:
        name = blame.culprits[0].name
        was = good.variables.get(name)
        return Advice(say.SET_BACK(variable=name, value=was) if was else say.UNSET(variable=name))
    if unmet := _unmet_requirements(casualty):
        return Satisfy(tuple(each.wanted for each in unmet))
    packages = [culprit.name for culprit in casualty.culprits if isinstance(culprit, PackageRef)]
    if missing := clues.absent_module:
        return Advice(say.INSTALL_MODULE(module=missing))
    if len(packages) > 1:
        return Advice(say.MATCH_RELEASES(packages=listing(packages)))
    if packages:
        return Advice(say.OTHER_RELEASE(name=packages[0]))
    return Advice(say.MEND_THE_TEST() if casualty.tried.origin is Origin.TEST else say.MEND_THE_LINE())


def _unmet_requirements(casualty: Casualty) -> list[Dependency]:
    """Those of the packages on the way that the error points at."""
    clues = casualty.clues
    on_the_way = clues.on_the_way(casualty.package)
    pointed_at = {*clues.named, *(package.name for package in clues.passed_through[:1])}
    # A module that was never installed does not say which package it belongs to.
    lacks_module = clues.absent_module
    unmet = (each for each in clues.inventory.packages.dependencies(on_the_way).values() if not each.met)
    return [each for each in unmet if each.requirement.name in pointed_at or (lacks_module and not each.installed)]
