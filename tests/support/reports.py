"""Reports made by hand, for the parts that only read them."""

from cudacanary.messages import verbatim
from cudacanary.model.culprits import PackageRef
from cudacanary.model.finding import Finding, Kind, Severity
from cudacanary.model.report import EnvironmentReport, FrameworkReport, Outcome, Probe, status_of

CHECK_FAILED = Finding.note(Kind.CHECK_FAILED, verbatim("a check failed"))


def error(culprit, kind=Kind.LIBRARY_MISSING, **fields):
    return Finding(kind, Severity.ERROR, verbatim(f"{culprit} broke it"), (PackageRef(*culprit.split()),), **fields)


def report(name, *findings, outcome=Outcome.PASSED, has_framework=True):
    probe = Probe(outcome, verbatim("detail"))
    frameworks = (FrameworkReport("torch", "PyTorch", "2.14.1", "13.0", probe),) if has_framework else ()
    status = status_of(findings, [probe])
    return EnvironmentReport(
        name, f"/{name}", f"/{name}", status, "2026-01-02T03:04:05+00:00", frameworks, (), findings
    )
