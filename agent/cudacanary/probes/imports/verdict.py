"""Turn the failures of import tests into findings, and find the change that caused each."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.frameworks.recipe import Build
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.packages import Package
from cudacanary.inventory.packages.installed import Dependency, with_parents
from cudacanary.messages import Message, Sentence, listing, paragraph, say, say_plural, verbatim
from cudacanary.model.culprits import Culprit, FileRef, PackageRef, VariableRef
from cudacanary.model.failure import ImportFailure, Lack
from cudacanary.model.finding import Area, Evidence, Finding, Kind, Observation, Severity, Trait
from cudacanary.model.imports import OWN_TEST, Import, Origin, is_use
from cudacanary.model.remedies import Advice, Either, InOrder, PutBack, Remedy, Satisfy
from cudacanary.model.snapshot import Snapshot
from cudacanary.probes.imports.uses import detail_of, title_of, way_forward

_IMPORTS_SHOWN = 3


class Blame(Struct, frozen=True):
    culprits: tuple[Culprit, ...] = ()
    is_sure: bool = False
    """Whether the failure itself points at the culprit. If not, `culprits` lists every possible cause."""

    @property
    def is_removal(self) -> bool:
        return self.is_sure and all(package.version is None for package in self.packages)

    @property
    def packages(self) -> tuple[PackageRef, ...]:
        return tuple(culprit for culprit in self.culprits if isinstance(culprit, PackageRef))


class Clues(Struct, frozen=True, dict=True):
    """What a failure says about the environment's packages."""

    failure: ImportFailure
    inventory: Inventory
    providers: Mapping[str, str]
    """The package that provides, or last provided, each module that the imports use."""

    @cached_property
    def passed_through(self) -> list[Package]:
        """The packages of the traceback, the innermost first."""
        return list(dict.fromkeys(filter(None, map(self.inventory.modules.provider, self.failure.modules))))

    @cached_property
    def named(self) -> list[str]:
        """The package of the missing module, and then those that the error's text names, in its order."""
        text = self.failure.error.replace(str(self.inventory.environment.prefix), "")
        places = []
        for module, package in self.providers.items():
            spellings = (re.escape(module), re.escape(package).replace(r"\-", "[-_]"))
            if match := re.search(rf"(?i)(?<![\w.-])({'|'.join(spellings)})(?![\w-])", text):
                places.append((match.start(), package))
        holders = (self.providers.get(module) for module in with_parents(self.failure.missing or ""))
        return list(dict.fromkeys([*filter(None, holders), *(package for _, package in sorted(places))]))

    @property
    def absent_module(self) -> str | None:
        """The module that the import could not find, if it is not installed at all."""
        missing = self.failure.missing
        return missing if missing and not self.inventory.modules.is_installed(missing) else None

    def on_the_way(self, tried: Package | None) -> list[Package]:
        """Return the packages of the traceback, and then the package whose import was tried."""
        return list(dict.fromkeys([*self.passed_through, *filter(None, [tried])]))

    def blame(self, good: Snapshot, now: Snapshot, tried: Package | None, *, anything: bool = False) -> Blame:
        """Find the likeliest changes since `good`. With `anything`, fall back to any changed or removed package."""
        changed = self.inventory.packages.changed_since(good)
        changed = {name: changed[name] for name in self.failure.blamed if name in changed} or changed
        on_the_way = self.on_the_way(tried)
        for name in (*(() if self.failure.lack else self.named), *(package.name for package in on_the_way)):
            if name in changed:
                return Blame((changed[name],), is_sure=True)
        required = self.inventory.packages.dependencies(on_the_way)
        were_there = [name for name, package in changed.items() if good.version_of(package)]
        at_start = (wheel.name for wheel in self.inventory.packages.wheels.values() if wheel.runs_at_start)
        asked_for = (name for module, name in self.providers.items() if module.partition(".")[0] in self.failure.sought)
        for suspects in ({*required, *asked_for, *at_start}, were_there if anything else ()):
            if culprits := tuple(package for name, package in changed.items() if name in suspects):
                return Blame(culprits)
        names = sorted({*good.variables, *now.variables})
        return Blame(tuple(VariableRef(name) for name in names if good.variables.get(name) != now.variables.get(name)))


class FailedImport(Struct, frozen=True):
    """One import that fails, and that the user's work depends on."""

    key: str
    tried: Import
    clues: Clues
    package: Package | None
    """The package that provides the import."""
    blame: Blame
    good: Snapshot | None
    """The baseline against which `blame` was determined."""
    has_worked: bool

    @property
    def culprits(self) -> tuple[Culprit, ...]:
        """What changed, or else the package that raised the error and those that it names."""
        if self.blame.culprits:
            return self.blame.culprits
        if self.clues.failure.failed_before:
            return (FileRef(next(iter(self.clues.failure.files), self.tried.module)),)
        wheels = self.clues.inventory.packages.wheels
        involved = [*self.clues.passed_through[:1], *(wheels[name] for name in self.clues.named if name in wheels)]
        packages = dict.fromkeys(involved or filter(None, [self.package]))
        return tuple(package.ref for package in packages) or (FileRef(self.tried.module),)

    @property
    def victim(self) -> tuple[str, str | Message]:
        """The broken package, without and with its version, or the user's file if that package is the culprit."""
        if self.tried.origin is Origin.TEST:
            script = re.search(r" (?:.*[\\/])?(.+\.py)\b", self.tried.module)
            return (script[1], script[1]) if script else (str(OWN_TEST), OWN_TEST)
        is_blamed = not self.package or self.package.ref in self.blame.culprits
        if self.tried.file and (is_blamed or is_use(self.key) or self.tried.origin is Origin.ON_DEMAND):
            return Path(self.tried.file).name, Path(self.tried.file).name
        return (self.package.name, str(self.package)) if self.package else (self.tried.module, self.tried.module)


def finding_for(failed_imports: Sequence[FailedImport]) -> Finding:
    """Build one finding for imports that share a cause. The first import supplies the error."""
    first, failure = failed_imports[0], failed_imports[0].clues.failure
    if failure.lack:
        return _finding_for_uses(failed_imports, failure.lack)
    uses = [each for each in failed_imports if each.clues.failure.lack]
    failed_imports = [each for each in failed_imports if each not in uses]
    details = [*map(_where, failed_imports[:_IMPORTS_SHOWN])]
    if more := len(failed_imports[_IMPORTS_SHOWN:]):
        details.append(say_plural("So does 1 more import.", "So do {count} more imports.", more))
    details += [verbatim(text) for text in (failure.error and failure.message, failure.more) if text]
    details += [say("Raised in {file}", file=failure.raised_in)] if failure.raised_in else []
    details += _other_uses(uses)
    files = [Path(each.tried.file).name for each in (*failed_imports, *uses) if each.tried.file]
    finding = Finding(
        Kind.TEST_FAILED if first.tried.origin is Origin.TEST else Kind.IMPORT_FAILED,
        Severity.ERROR,
        _message(first, list(dict.fromkeys(each.victim[1] for each in failed_imports))),
        first.culprits,
        _remedy(first),
        tuple(details),
        Evidence(raised_in=failure.raised_in),
        victims=tuple(dict.fromkeys([*files, *(each.victim[0] for each in failed_imports)])),
    )
    if failure.failed_before:
        innocent = say("It fails in the same way on the packages that it last passed with, so no upgrade is to blame.")
        return finding.observed(Observation.FAILED_BEFORE, innocent)
    return finding


def _finding_for_uses(failed: Sequence[FailedImport], lack: Lack) -> Finding:
    first, forward = failed[0], way_forward(failed[0].tried, lack)
    title = title_of(first.tried, lack, first.package)
    if first.blame.culprits and first.package and first.package.ref not in first.blame.culprits:
        changed = listing((each.name for each in first.blame.culprits), 2)
        title = say("After the change to {culprits}, {title}", culprits=changed, title=title)
    details = [detail_of(first.tried, lack), *_other_uses(failed)[1:]]
    details += (_where(each) for each in failed if not each.clues.failure.lack)
    remedy = Either(_remedy(first), Advice(forward)) if forward else _remedy(first)
    victims = tuple(dict.fromkeys(each.victim[0] for each in failed))
    return Finding(Kind.USE_FAILED, Severity.ERROR, title, first.culprits, remedy, tuple(details), victims=victims)


def _other_uses(failed: Iterable[FailedImport]) -> list[Message]:
    """Return one line for each thing that is lacking, however many uses need it."""
    lines: dict[tuple[str, str], Message] = {}
    for each in failed:
        if lack := each.clues.failure.lack:
            line = say("Also: {title:clause}.", title=title_of(each.tried, lack, each.package))
            forward = say("Its new name is probably `{new_name}`.", new_name=lack.new_name)
            lines.setdefault((lack.kind, lack.name), paragraph([line, forward]) if lack.new_name else line)
    return list(lines.values())


def with_failed_imports(
    findings: Iterable[Finding], failed_imports: Iterable[FailedImport], builds: Sequence[Build]
) -> list[Finding]:
    """Merge each cause of these failures into the finding that already reports it, or add a new finding."""
    result = list(findings)
    groups = defaultdict(list)
    failed_imports = list(failed_imports)
    # A sync removes many packages at once, which counts as one cause.
    removed = tuple(dict.fromkeys(each.culprits[0] for each in failed_imports if each.blame.is_removal))
    for each in failed_imports:
        failed_import = replace(each, blame=Blame(removed, is_sure=True)) if each.blame.is_removal else each
        groups[failed_import.culprits].append(failed_import)
    for group in groups.values():
        if not _join_framework(result, group, builds):
            _join_or_add(result, group)
    return result


def downgrade_disproved(findings: Iterable[Finding], cleared: Collection[str]) -> list[Finding]:
    """Downgrade to a note each finding that an import can disprove, if every package that it affects is `cleared`."""

    def settled(finding: Finding) -> Finding:
        if finding.is_alarm and finding.kind.has(Trait.SETTLED_BY_IMPORT) and set(finding.victims) <= set(cleared):
            return finding.observed(Observation.DISPROVED, say("No import fails because of it."))
        return finding

    return list(map(settled, findings))


def _where(failed_import: FailedImport) -> Message:
    tried = failed_import.tried
    if tried.origin is Origin.TEST:
        return say("`{command}` fails.", command=tried.module)
    if tried.file:
        return say("`{line}` fails, which {file} needs.", line=tried, file=tried.file)
    return say("`{line}` fails.", line=tried)


def _message(first: FailedImport, victims: list[str | Message]) -> Message:
    culprits, error = first.blame.culprits, first.clues.failure.message
    if not first.has_worked or not culprits:
        if first.tried.origin is Origin.TEST:
            return say("Your test fails: {error}", error=error)
        return say_plural(
            "{victims} fails to import: {error}",
            "{victims} fail to import: {error}",
            len(victims),
            victims=listing(victims, 2),
            error=error,
        )
    if not (others := [victim for victim in victims if str(victim) not in map(str, culprits)]):
        return say("{package} no longer imports: {error}", package=victims[0], error=error)
    broken = listing(others, 2)
    if not first.blame.is_sure:
        imported = [package.name for package in first.clues.inventory.imported_packages]
        names = sorted((each.name for each in culprits), key=lambda name: name not in imported)
        changed = listing(names, 2)
        return say("The change to {culprits} broke {victims}: {error}", culprits=changed, victims=broken, error=error)
    if first.blame.is_removal:
        return say("Removing {names} broke {victims}: {error}", names=listing(culprits, 2), victims=broken, error=error)
    return say("{culprit} broke {victims}: {error}", culprit=culprits[0], victims=broken, error=error)


def _remedy(failed_import: FailedImport) -> Remedy:
    blame, good, clues = failed_import.blame, failed_import.good, failed_import.clues
    if clues.failure.failed_before:
        return Advice(say("Correct the project's code. The test runs again when you save a file of its traceback."))
    if good and blame.packages:
        put_back = PutBack(blame.packages, good.packages_and_variables, are_suspects=not blame.is_sure)
        caveat = Advice(say("That helps if it worked before the change, which no test has seen."))
        return put_back if failed_import.has_worked else InOrder((put_back, caveat))
    if good and blame.culprits:
        name = blame.culprits[0].name
        if was := good.variables.get(name):
            return Advice(say("Set {variable} back to {value}.", variable=name, value=was))
        return Advice(say("Unset {variable}.", variable=name))
    if unmet := _unmet_requirements(failed_import):
        return Satisfy(tuple(each.wanted for each in unmet))
    packages = [culprit.name for culprit in failed_import.culprits if isinstance(culprit, PackageRef)]
    if missing := clues.absent_module:
        return Advice(say("Install the package that provides {module}, in a release that has it.", module=missing))
    if len(packages) > 1:
        advice = Sentence("Install releases of {packages} that work together. The error says what is lacking.")
        return Advice(advice(packages=listing(packages)))
    if packages:
        advice = Sentence("Reinstall {name}, or install a release of it that has what the import asks for.")
        return Advice(advice(name=packages[0]))
    if failed_import.tried.origin is Origin.TEST:
        return Advice(
            say("Run the command in the project to see all of its output, or correct `test` in the settings.")
        )
    return Advice(say("Install the package that provides it, or correct the name."))


def _unmet_requirements(failed_import: FailedImport) -> list[Dependency]:
    """Return the unmet requirements that the error points at, among those of the packages in the traceback."""
    clues = failed_import.clues
    on_the_way = clues.on_the_way(failed_import.package)
    pointed_at = {*clues.named, *(package.name for package in clues.passed_through[:1])}
    # A module that was never installed does not say which package it belongs to.
    lacks_module = clues.absent_module
    unmet = (each for each in clues.inventory.packages.dependencies(on_the_way).values() if not each.met)
    return [each for each in unmet if each.requirement.name in pointed_at or (lacks_module and not each.installed)]


def _join_framework(findings: list[Finding], group: list[FailedImport], builds: Sequence[Build]) -> bool:
    """Check whether a framework's finding covers the failure. If that finding names no cause, give it this one."""
    first = group[0]
    under_way = (first.key, *first.clues.failure.under_way)
    failing = [build.name for build in builds if build.recipe.module in under_way]
    for number, finding in enumerate(findings):
        if finding.is_error and finding.framework in failing and finding.kind.area is not Area.ADD_ON:
            if finding.kind is Kind.PROBE_FAILED and first.has_worked and first.blame.packages:
                ours = finding_for(group)
                findings[number] = replace(finding, message=ours.message, culprits=ours.culprits, remedy=ours.remedy)
            return True
    return False


def _join_or_add(findings: list[Finding], group: list[FailedImport]) -> None:
    ours, first = finding_for(group), group[0]
    blamed = {culprit.name for culprit in ours.culprits}
    on_the_way = {*ours.victims, *first.clues.named, *(package.name for package in first.clues.passed_through)}
    on_the_way |= {(first.clues.failure.missing or "").partition(".")[0]}
    about_packages = [f for f in findings if f.is_alarm and f.kind.area not in (Area.GPU, Area.DRIVER)]

    def shares_cause(finding: Finding) -> bool:
        suspects = blamed if first.blame.is_sure else blamed | on_the_way
        return any(culprit.name in suspects for culprit in finding.culprits)

    predictions = [f for f in about_packages if f.kind.has(Trait.GIVES_WAY)]
    predictions = [f for f in predictions if f.culprits[0].name in blamed or on_the_way.intersection(f.victims)]
    facts = [f for f in about_packages if (f.is_error or f.kind is Kind.FILES_LOST) and shares_cause(f)]
    facts += [f for f in about_packages if f.kind is Kind.FRAMEWORK_GONE and first.blame.is_removal]
    known = [f for f in facts if not f.kind.has(Trait.GIVES_WAY) and not f.kind.has(Trait.REMEMBERED)]
    if known or (predictions and not first.has_worked):
        cause = (known or predictions)[0]
        remedy = cause.remedy
        if cause.kind is Kind.FRAMEWORK_GONE and isinstance(remedy, PutBack) and first.blame.is_removal:
            went_too = (package for package in first.blame.packages if remedy.state.version_of(package))
            remedy = PutBack(tuple(dict.fromkeys([*remedy.packages, *went_too])), remedy.state)
        findings[findings.index(cause)] = replace(
            cause.observed(Observation.CONFIRMED, say("In a real run: {message}", message=ours.message)),
            remedy=remedy,
            # A finding with no `victims` is about its framework, which its alert should keep naming.
            victims=tuple(dict.fromkeys([*cause.victims, *ours.victims])) if cause.victims else (),
        )
        findings[:] = [f for f in findings if f not in predictions or f is cause]
        return
    evidence = (say("Also: {title}.", title=prediction.message) for prediction in predictions)
    findings[:] = [*(f for f in findings if f not in predictions), replace(ours, details=(*ours.details, *evidence))]
