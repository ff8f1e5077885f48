"""The build needs AVX, and the processor lacks it."""

from collections.abc import Iterator

from cudacanary.checks.explanation import Explanation, Remaining
from cudacanary.checks.facts import Facts
from cudacanary.model.finding import Finding, Severity, Step
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import Advice, FirstOf, RestoreFramework
from cudacanary.sentences import machine as say


def check(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    build = facts.build
    if not build.needs_avx or not (flags := facts.inventory.kernel.cpu_flags) or "avx" in flags:
        return
    advice = say.EXPOSE_AVX() if "hypervisor" in flags else say.BUILD_WITHOUT_AVX(framework=build.name)
    message, remedy = say.NEEDS_AVX(build=build), FirstOf((RestoreFramework(), Advice(advice)))
    yield Explanation(
        Finding(Kind.CPU_UNSUPPORTED, Severity.ERROR, message, (build.ref,), remedy, step=Step.IMPORT), is_final=True
    )
