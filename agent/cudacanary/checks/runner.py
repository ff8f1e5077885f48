"""Call the checks in their order, and keep count of what each has explained."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from cudacanary.checks import phases
from cudacanary.checks.explanation import Explanation, Remaining
from cudacanary.checks.facts import EnvironmentFacts, Facts, MachineFacts
from cudacanary.checks.machine import described_hardware
from cudacanary.model.finding import Finding
from cudacanary.model.kinds import Kind
from cudacanary.sentences import diagnosis as say
from cudacanary.sentences.message import verbatim

F = TypeVar("F")


def check_machine(facts: MachineFacts) -> list[Finding]:
    checks = (described_hardware.check,) if facts.driver.is_described else phases.MACHINE
    return _run(checks, facts, Remaining(), say.THE_MACHINE())


def check_framework(facts: Facts) -> list[Finding]:
    checks = (*phases.PRECONDITIONS, *phases.CAUSES, phases.FALLBACK, *phases.ADVISORIES)
    findings = _run(checks, facts, Remaining(tuple(facts.trace.faults)), facts.build.name)
    return [replace(finding, framework=facts.build.name) for finding in findings]


def check_environment(facts: EnvironmentFacts, found_so_far: Sequence[Finding]) -> list[Finding]:
    remaining = Remaining(findings=tuple(found_so_far))
    return _run(phases.ENVIRONMENT, facts, remaining, say.THE_PACKAGES())[len(found_so_far) :]


def _run(
    checks: Sequence[Callable[[F, Remaining], Iterable[Explanation]]], facts: F, remaining: Remaining, subject: object
) -> list[Finding]:
    for check in checks:
        try:
            # All of them or none, so that a check which fails half-way leaves its faults to the others.
            explanations = list(check(facts, remaining))
        except Exception as error:
            topic = check.__module__.rpartition(".")[2].replace("_", " ")
            explanations = [
                Explanation(
                    Finding.note(
                        Kind.CHECK_FAILED, say.CHECK_RAISED(subject=subject, topic=topic), verbatim(repr(error))
                    )
                )
            ]
        for explanation in explanations:
            remaining = remaining.after(explanation)
        if any(explanation.is_final for explanation in explanations):
            break
    return list(remaining.findings)
