"""The framework finds its libraries only if the program does something first."""

from collections.abc import Iterator

from cudacanary.checks.explanation import Explanation, Remaining
from cudacanary.checks.facts import Facts
from cudacanary.model.finding import Finding, Severity
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import Advice
from cudacanary.sentences import libraries as say


def check(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    build, prelude = facts.build, facts.trace.prelude
    if prelude and not facts.trace.fails:
        message = say.NEEDS_PRELUDE(framework=build.name, prelude=prelude)
        remedy = Advice(say.RUN_PRELUDE(prelude=prelude, variable=facts.inventory.host.library_path))
        yield Explanation(Finding(Kind.NEEDS_PRELOADING, Severity.NOTE, message, (build.ref,), remedy))
