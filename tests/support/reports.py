"""Reports made by hand, for the parts that only read them."""

from cudacanary.model.report import EnvironmentReport, Finding, FrameworkReport, Outcome, Probe, Severity, status_of


def error(culprit, **fields):
    return Finding("some-error", Severity.ERROR, f"{culprit} broke it", culprits=(culprit,), **fields)


def report(name, *findings, outcome=Outcome.PASSED):
    probe = Probe(outcome, "detail")
    framework = FrameworkReport("torch", "PyTorch", "2.14.1", "13.0", probe)
    status = status_of(findings, [probe])
    return EnvironmentReport(
        name, f"/{name}", f"/{name}", status, "2026-01-02T03:04:05+00:00", (framework,), (), findings
    )
