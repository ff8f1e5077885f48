"""One file for each kind of failure: facts in, findings out. No printing and no processes."""

from collections.abc import Callable, Iterable

from cudacanary.checks import (
    add_ons,
    altered,
    architecture,
    compiler,
    cpu_build,
    cuda_install,
    cudnn_build,
    drift,
    driver,
    hidden_copy,
    incomplete,
    machine,
    metadata,
    msvc_runtime,
    other_cuda,
    overwritten,
    requirements,
    shadowed,
    unresolved,
)
from cudacanary.checks.case import Case
from cudacanary.model.report import Finding, Severity

# Each claims the faults that it explains, so the more specific causes come first.
CHECKS: tuple[Callable[[Case], Iterable[Finding]], ...] = (
    hidden_copy.check,
    incomplete.check,
    machine.check,
    cpu_build.check,
    drift.check,
    cudnn_build.check,
    shadowed.check,
    msvc_runtime.check,
    overwritten.check,
    altered.check,
    requirements.check,
    altered.check_undeclared,
    other_cuda.check,
    architecture.check,
    driver.check,
    cuda_install.check,
    unresolved.check,
    add_ons.check,
    compiler.check,
    metadata.check,
)


def run_checks(case: Case) -> list[Finding]:
    findings: list[Finding] = []
    for check in CHECKS:
        try:
            findings += [] if case.settled else check(case)
        except Exception as error:  # one check's bug must not hide what the others find
            name = check.__module__.rpartition(".")[2]
            title = f"Could not check {case.build.name} for {name.replace('_', ' ')}"
            findings.append(Finding("check-failed", Severity.NOTE, title, repr(error)))
    return findings
