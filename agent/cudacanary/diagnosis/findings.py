"""Finish the findings of a diagnosis: plan their fixes, merge those with one cause, and rank them."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping

from msgspec.structs import replace

from cudacanary.checks.facts import Facts
from cudacanary.diagnosis.locks import lasting
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.catalog import component_of, stem
from cudacanary.messages import paragraph, say, verbatim
from cudacanary.model.finding import Finding, Kind, Severity, Trait
from cudacanary.model.fix import Fix
from cudacanary.remedies.planner import fix_for


def with_fixes(findings: list[Finding], inventory: Inventory, facts: Mapping[str, Facts]) -> list[Finding]:
    if not any(finding.remedy for finding in findings):
        return findings
    planned = []
    for finding in findings:
        try:
            fix = fix_for(finding.remedy, inventory, facts.get(finding.framework or "")) if finding.remedy else None
            planned.append(replace(finding, fix=fix and lasting(fix, inventory)))
        except Exception as error:  # keep the finding, without a fix
            message = say("Could not work out the fix for {id}", id=finding.kind)
            planned += [finding, Finding.note(Kind.CHECK_FAILED, message, verbatim(repr(error)))]
    return planned


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """Merge findings that share a cause, even across add-ons or frameworks. The most severe must come first."""
    groups: dict[Hashable, list[Finding]] = defaultdict(list)
    for finding in findings:
        groups[_shared_cause(finding) or object()].append(finding)
    return [_merge_group(first, others) if others else first for first, *others in groups.values()]


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: list(Severity).index(finding.severity))


def most_pressing_first(findings: list[Finding], inventory: Inventory, old_causes: Collection[str]) -> list[Finding]:
    """Sort by severity, then new problems before old ones, then those that affect the project first.

    The first error is the one shown in the tooltip, in `status` and at the top of the report.
    """
    if sum(finding.is_alarm for finding in findings) < 2:
        return worst_first(findings)
    packages, imported = inventory.packages, inventory.imported_packages
    used = {*(each.name for each in imported), *packages.dependencies(imported)}
    unused = {each.name for each in packages.all} - used

    def rank(finding: Finding) -> tuple[bool, bool]:
        spares_project = bool(finding.victims) and unused.issuperset(finding.victims)
        return str(finding.cause) in old_causes, finding.is_alarm and spares_project

    return worst_first(sorted(findings, key=rank))


def _shared_cause(finding: Finding) -> Hashable:
    """Return the key by which a finding is merged with others, or None if it is never merged."""
    kind, library = finding.kind, finding.evidence.library
    if kind.has(Trait.MERGES_BY_FRAMEWORK) and finding.is_error:
        return kind, finding.framework
    if not finding.is_alarm:
        return None
    if kind.has(Trait.MERGES_BY_LIBRARY) and library and len(finding.cause.culprits) == 1:
        product = component_of(library)
        return product.key if product else stem(library), library.partition(".")[2]
    return finding.cause if kind.has(Trait.MERGES_BY_CULPRITS) else None


def _merge_group(first: Finding, others: list[Finding]) -> Finding:
    details = (*first.details, *(say("Also: {title}.", title=other.message) for other in others))
    if not first.kind.has(Trait.MERGES_BY_FRAMEWORK):
        return replace(first, details=details)
    fixes = list(dict.fromkeys(finding.fix for finding in (first, *others) if finding.fix))
    commands = tuple(command for fix in fixes for command in fix.commands)
    return replace(
        first,
        message=say("{first} (and {count} more)", first=first.message, count=len(others)),
        details=details,
        culprits=tuple(culprit for finding in (first, *others) for culprit in finding.culprits),
        victims=tuple(victim for finding in (first, *others) for victim in finding.victims),
        fix=Fix(paragraph(fix.summary for fix in fixes), commands) if fixes else None,
    )
