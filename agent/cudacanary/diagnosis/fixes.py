"""Give each finding the planner's fix."""

from collections.abc import Mapping

from msgspec.structs import replace

from cudacanary.checks.facts import Facts
from cudacanary.inventory.inventory import Inventory
from cudacanary.model.finding import Finding
from cudacanary.model.kinds import Kind
from cudacanary.sentences import diagnosis as say
from cudacanary.sentences.message import verbatim


def with_fixes(findings: list[Finding], inventory: Inventory, facts: Mapping[str, Facts]) -> list[Finding]:
    if not any(finding.remedy for finding in findings):
        return findings
    from cudacanary.remedies.planner import fix_for  # a healthy environment has no use for it

    planned = []
    for finding in findings:
        try:
            fix = fix_for(finding.remedy, inventory, facts.get(finding.framework or "")) if finding.remedy else None
            planned.append(replace(finding, fix=fix))
        except Exception as error:  # the finding stands without its fix
            planned += [finding, Finding.note(Kind.CHECK_FAILED, say.NO_FIX(id=finding.kind), verbatim(repr(error)))]
    return planned
