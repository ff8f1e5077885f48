"""A package of the framework's stack has records that cannot be read, so it was not fully checked."""

from collections.abc import Iterator

from cudacanary.checks.explanation import Explanation, Remaining
from cudacanary.checks.facts import Facts
from cudacanary.model.finding import Finding, Severity
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import Reinstall
from cudacanary.sentences import packages as say


def check(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    for package in facts.packages.all:
        if package in facts.stack and package.problems:
            message = say.NOT_FULLY_CHECKED(package=package, problem=package.problems[0])
            remedy, detail = Reinstall(package.ref), say.RECORDS_ARE_IN(folder=package.record.parent)
            yield Explanation(
                Finding(Kind.METADATA_UNREADABLE, Severity.NOTE, message, (package.ref,), remedy, (detail,))
            )
