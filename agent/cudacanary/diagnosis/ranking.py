"""Which finding comes first. The first error is the one in the tooltip, in `status` and at the top of the report."""

from collections.abc import Collection, Iterable

from cudacanary.inventory.inventory import Inventory
from cudacanary.model.finding import Finding, Severity


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: list(Severity).index(finding.severity))


def most_pressing_first(findings: list[Finding], inventory: Inventory, old_causes: Collection[str]) -> list[Finding]:
    """Of alarms that are equally severe, a new one comes before an old one, and then one that hits the project."""
    if sum(finding.is_alarm for finding in findings) < 2:  # which spares reading the project
        return worst_first(findings)
    packages = inventory.packages
    imported = list(filter(None, (inventory.modules.provider(each.dotted) for each in inventory.project.imports)))
    unused = (
        {each.name for each in packages.all} - {each.name for each in imported} - {*packages.dependencies(imported)}
    )

    def rank(finding: Finding) -> tuple[bool, bool]:
        spares_project = bool(finding.victims) and unused.issuperset(finding.victims)
        return str(finding.cause) in old_causes, finding.is_alarm and spares_project

    return worst_first(sorted(findings, key=rank))
