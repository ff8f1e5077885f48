"""Weigh what the imports came to against what the checks found, so that one cause stays one finding."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from cudacanary.frameworks.recipe import Build
from cudacanary.model.finding import Finding, Severity
from cudacanary.model.kinds import Area, Kind, Trait
from cudacanary.model.remedies import PutBack
from cudacanary.probes.imports.blame import Blame
from cudacanary.probes.imports.breakage import Casualty, finding_for
from cudacanary.sentences import common
from cudacanary.sentences import imports as say


def with_casualties(
    findings: Iterable[Finding], casualties: Iterable[Casualty], builds: Sequence[Build]
) -> list[Finding]:
    """The findings, with each cause of these failures either joined to the one that has it, or added."""
    result = list(findings)
    groups = defaultdict(list)
    casualties = list(casualties)
    # A sync removes many packages at one stroke, which is one cause.
    removed = tuple(dict.fromkeys(each.culprits[0] for each in casualties if each.blame.is_removal))
    for each in casualties:
        casualty = replace(each, blame=Blame(removed, is_sure=True)) if each.blame.is_removal else each
        groups[casualty.culprits].append(casualty)
    for group in groups.values():
        if not _join_framework(result, group, builds):
            _join_or_add(result, group)
    return result


def with_suspicions_settled(findings: Iterable[Finding], cleared: Collection[str]) -> list[Finding]:
    """The findings, with a note in place of each suspicion whose victims are all among the `cleared` packages."""

    def settled(finding: Finding) -> Finding:
        if finding.is_alarm and finding.kind.has(Trait.SETTLED_BY_IMPORT) and set(finding.victims) <= set(cleared):
            return replace(finding, severity=Severity.NOTE, details=(*finding.details, say.NO_IMPORT_SUFFERS()))
        return finding

    return list(map(settled, findings))


def _join_framework(findings: list[Finding], group: list[Casualty], builds: Sequence[Build]) -> bool:
    """Where a framework's own import is what fails, its finding stands. One that knows no cause takes this blame."""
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


def _join_or_add(findings: list[Finding], group: list[Casualty]) -> None:
    ours, first = finding_for(group), group[0]
    blamed = {culprit.name for culprit in ours.culprits}
    on_the_way = {*ours.victims, *first.clues.named, *(package.name for package in first.clues.passed_through)}
    on_the_way |= {(first.clues.failure.missing or "").partition(".")[0]}
    about_packages = [f for f in findings if f.is_alarm and f.kind.area not in (Area.GPU, Area.DRIVER)]

    def shares_cause(finding: Finding) -> bool:
        suspects = blamed if first.blame.is_sure else blamed | on_the_way
        return any(culprit.name in suspects for culprit in finding.culprits)

    suspicions = [f for f in about_packages if f.kind.has(Trait.GIVES_WAY)]
    suspicions = [f for f in suspicions if f.culprits[0].name in blamed or on_the_way.intersection(f.victims)]
    facts = [f for f in about_packages if (f.is_error or f.kind is Kind.FILES_LOST) and shares_cause(f)]
    facts += [f for f in about_packages if f.kind is Kind.FRAMEWORK_GONE and first.blame.is_removal]
    known = [f for f in facts if not f.kind.has(Trait.GIVES_WAY) and not f.kind.has(Trait.REMEMBERED)]
    if known or (suspicions and not first.has_worked):
        cause = (known or suspicions)[0]
        remedy = cause.remedy
        if cause.kind is Kind.FRAMEWORK_GONE and isinstance(remedy, PutBack) and first.blame.is_removal:
            went_too = (package for package in first.blame.packages if remedy.state.version_of(package))
            remedy = PutBack(tuple(dict.fromkeys([*remedy.packages, *went_too])), remedy.state)
        findings[findings.index(cause)] = replace(
            cause,
            remedy=remedy,
            severity=Severity.ERROR,
            details=(*cause.details, say.IN_A_REAL_RUN(message=ours.message)),
            # A finding without victims is about its framework, which its alert should go on naming.
            victims=tuple(dict.fromkeys([*cause.victims, *ours.victims])) if cause.victims else (),
        )
        findings[:] = [f for f in findings if f not in suspicions or f is cause]
        return
    evidence = (common.ALSO(title=suspicion.message) for suspicion in suspicions)
    findings[:] = [*(f for f in findings if f not in suspicions), replace(ours, details=(*ours.details, *evidence))]
