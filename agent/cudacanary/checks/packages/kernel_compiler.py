"""The compiler that the framework makes kernels with, such as Triton, is not the release that it requires."""

from collections.abc import Iterator

from cudacanary.checks.explanation import Explanation, Remaining
from cudacanary.checks.facts import Facts
from cudacanary.model.finding import Finding, Severity
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import Satisfy
from cudacanary.sentences import packages as say


def check(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """Where nothing calls for a warning, the check of the requirements makes the note."""
    build, jit, quiet = facts.build, facts.build.recipe.jit, facts.last_quiet
    for name, dependency in facts.dependencies.items():
        if not jit or not jit.packages.fullmatch(name) or dependency.met or name in remaining.dealt_with:
            continue
        package = dependency.installed.ref if dependency.installed else facts.beside_framework(name)
        before = quiet.version_of(package)
        did_fit = before is not None and dependency.requirement.allows(before)
        has_framework_moved = before is not None and quiet.version_of(build.ref) not in (None, build.version)
        file = facts.inventory.project.file_with(jit.used_by)
        if did_fit or has_framework_moved or file:
            message, detail = dependency.complaint(build), say.USED_IN(file=file) if file else say.JIT_FAILS()
            remedy = Satisfy((dependency.wanted,))
            yield Explanation(
                Finding(Kind.COMPILER_MISMATCH, Severity.WARNING, message, (package,), remedy, (detail,)),
                packages=[name],
            )
