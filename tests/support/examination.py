"""The checks and the planner, run in this process on a machine that is only folders and values."""

from typing import NamedTuple

from cudacanary.diagnosis.examination import check_files
from cudacanary.diagnosis.findings import with_fixes
from cudacanary.frameworks.builds import find_builds
from cudacanary.model.baselines import Baselines, GoodState
from cudacanary.model.report_json import finding_out


class Examination(NamedTuple):
    findings: list
    """In their public form."""
    snapshot: object


def examine(inventory, driver, last_good):
    baselines = Baselines((GoodState(last_good),) if last_good else ())
    checked = check_files(inventory, find_builds(inventory), baselines, lambda: driver, inventory.variables)
    findings = [finding_out(finding) for finding in with_fixes(checked.findings, inventory, checked.facts)]
    assert checked.snapshot.frameworks
    assert not [finding for finding in findings if finding.id == "check-failed"]
    return Examination(findings, checked.snapshot)
