"""One cause is one finding, also where it hits several add-ons or several frameworks."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from msgspec.structs import replace

from cudacanary.inventory.nvidia.catalog import component_of, stem
from cudacanary.model.finding import Finding
from cudacanary.model.fix import Fix
from cudacanary.model.kinds import Trait
from cudacanary.sentences import common
from cudacanary.sentences.lists import paragraph


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """The findings with each group that has one cause made one. They must come with the most severe first."""
    groups: dict[Hashable, list[Finding]] = defaultdict(list)
    for finding in findings:
        groups[_shared_cause(finding) or object()].append(finding)
    return [_as_one(first, others) if others else first for first, *others in groups.values()]


def _shared_cause(finding: Finding) -> Hashable:
    """What it has in common with the findings that it merges with, or None where it stands alone."""
    kind, library = finding.kind, finding.evidence.library
    if kind.has(Trait.MERGES_BY_FRAMEWORK) and finding.is_error:
        return kind, finding.framework
    if not finding.is_alarm:
        return None
    if kind.has(Trait.MERGES_BY_LIBRARY) and library and len(finding.cause.culprits) == 1:
        product = component_of(library)
        return product.key if product else stem(library), library.partition(".")[2]
    return finding.cause if kind.has(Trait.MERGES_BY_CULPRITS) else None


def _as_one(first: Finding, others: list[Finding]) -> Finding:
    details = (*first.details, *(common.ALSO(title=other.message) for other in others))
    if not first.kind.has(Trait.MERGES_BY_FRAMEWORK):
        return replace(first, details=details)
    fixes = list(dict.fromkeys(finding.fix for finding in (first, *others) if finding.fix))
    commands = tuple(command for fix in fixes for command in fix.commands)
    return replace(
        first,
        message=common.AND_MORE(first=first.message, count=len(others)),
        details=details,
        culprits=tuple(culprit for finding in (first, *others) for culprit in finding.culprits),
        victims=tuple(victim for finding in (first, *others) for victim in finding.victims),
        fix=Fix(paragraph(fix.summary for fix in fixes), commands) if fixes else None,
    )
