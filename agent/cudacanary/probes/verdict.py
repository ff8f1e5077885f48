"""Weigh what a probe saw against what the checks predicted."""

from collections.abc import Collection
from dataclasses import replace

from cudacanary.frameworks.recipe import Build
from cudacanary.probes.framework import Trial
from cudacanary.report import Finding, Fix, Severity, Step

_FAILURES = {
    Step.IMPORT: "fails to import",
    Step.LIBRARIES: "cannot start cuDNN",
    Step.GPU: "fails on the GPU",
}


def without_disproved(findings: list[Finding], framework: str, passed: Collection[Step]) -> list[Finding]:
    return [
        replace(finding, severity=Severity.NOTE, detail=_add(finding, "A real run got past this without failing."))
        if finding.framework == framework and finding.step in passed and finding.severity is not Severity.NOTE
        else finding
        for finding in findings
    ]


def with_failure(findings: list[Finding], build: Build, trial: Trial) -> list[Finding]:
    """A failure joins the finding that predicted it. Only one that nothing predicted stands alone."""
    if not trial.failed:
        return findings
    words = f"{build.name} {_FAILURES[trial.failed]}: {trial.error}"
    ours = [finding for finding in findings if finding.framework == build.name]
    later = list(Step)[list(Step).index(trial.failed) + 1 :]
    errors = [f for f in ours if f.severity is Severity.ERROR and f.step not in later]
    risks = [f for f in ours if f.severity is Severity.WARNING and f.step is trial.failed]
    if cause := next(iter(errors + risks), None):
        confirmed = replace(cause, severity=Severity.ERROR, detail=_add(cause, f"In a real run, {words}"))
        return [confirmed if finding is cause else finding for finding in findings]
    fix = Fix(f"Undo what changed since it last worked. Failing that, reinstall {build}.")
    detail = "\n".join(filter(None, [trial.error, trial.detail]))
    return [Finding("probe-failed", Severity.ERROR, words, detail, (str(build),), fix, build.name), *findings]


def _add(finding: Finding, line: str) -> str:
    return f"{finding.detail}\n{line}".strip()
