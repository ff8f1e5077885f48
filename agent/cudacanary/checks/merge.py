"""One cause is one finding, also where it hits several add-ons or several frameworks."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

from cudacanary.inventory.nvidia.catalog import component_of, stem
from cudacanary.model.report import Finding, Fix, Severity


def merged(findings: list[Finding]) -> list[Finding]:
    """`findings` have the most severe first."""
    groups: dict[Hashable, list[Finding]] = defaultdict(list)
    for number, finding in enumerate(findings):
        groups[_cause(finding) or number].append(finding)
    return [_as_one(*group) if group[1:] else group[0] for group in groups.values()]


def _cause(finding: Finding) -> Hashable:
    if finding.id == "add-on-mismatch" and finding.severity is Severity.ERROR:
        return finding.id, finding.framework
    if finding.severity is Severity.NOTE or not finding.framework:
        return None
    if finding.id in ("requirement-missing", "library-missing") and finding.library and not finding.culprits[1:]:
        known, version = component_of(finding.library), finding.library.partition(".")[2]
        return known.key if known else stem(finding.library), version
    return (finding.id, finding.culprits) if finding.id.startswith(("library-", "requirement-")) else None


def _as_one(first: Finding, *others: Finding) -> Finding:
    detail = "\n".join(filter(None, [first.detail, *(f"Also: {other.title}." for other in others)]))
    if first.id != "add-on-mismatch":
        return replace(first, detail=detail)
    fixes = list(dict.fromkeys(finding.fix for finding in (first, *others)))
    return replace(
        first,
        title=f"{first.title} (and {len(others)} more)",
        detail=detail,
        culprits=tuple(culprit for finding in (first, *others) for culprit in finding.culprits),
        fix=Fix(" ".join(fix.summary for fix in fixes), tuple(command for fix in fixes for command in fix.commands)),
    )
