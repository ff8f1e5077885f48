"""A package of the framework's stack has records that cannot be read, so it was not fully checked."""

from collections.abc import Iterator

from cudacanary.checks.case import Case
from cudacanary.model.report import Finding, Severity


def check(case: Case) -> Iterator[Finding]:
    for package in case.packages.all:
        if package in case.stack and package.problems:
            yield case.verdict(
                "metadata-unreadable",
                Severity.NOTE,
                f"{package} could not be fully checked: {package.problems[0]}",
                f"Its records are in {package.record.parent}.",
                [package],
                case.advisor.reinstall(package),
            )
