"""The machine's nvcc, or the gcc under it, cannot build extensions for the framework."""

from collections.abc import Iterator

from cudacanary.checks.explanation import Explanation, Remaining
from cudacanary.checks.facts import Facts
from cudacanary.model.culprits import FileRef
from cudacanary.model.finding import Finding, Severity
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import Advice
from cudacanary.model.snapshot import Toolchain
from cudacanary.sentences import packages as say
from cudacanary.text import numbers_in


def check(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    build, now, before = facts.build, facts.toolchain, facts.last_quiet.toolchain
    if not build.cuda or not build.recipe.extensions_built_by:
        return
    advice = say.USE_TOOLKIT(cuda=build.cuda)
    if now and _is_for_other_cuda(now, build.cuda):
        message, culprit = say.NVCC_FOR_OTHER_CUDA(nvcc=now.nvcc, build=build, cuda=build.cuda), now.nvcc_path
    elif now and _refuses_gcc(now):
        message, culprit = say.GCC_TOO_NEW(nvcc=now.nvcc, gcc=now.gcc), "gcc"
        advice = say.USE_OLDER_GCC(newest=now.newest_gcc)
    elif not now and before and not facts.inventory.disk.exists(before.nvcc_path):
        message, culprit = say.NVCC_GONE(nvcc=before.nvcc), before.nvcc_path
    else:
        return
    cuda_before = facts.last_quiet.frameworks.get(build.name)
    did_fit = before and cuda_before and not _is_for_other_cuda(before, cuda_before) and not _refuses_gcc(before)
    file = facts.inventory.project.file_with(build.recipe.extensions_built_by)
    details = (*([say.NVCC_IS(file=now.nvcc_path)] if now else []), *([say.USED_IN(file=file)] if file else []))
    severity = Severity.WARNING if did_fit or file else Severity.NOTE
    yield Explanation(Finding(Kind.COMPILER_MISMATCH, severity, message, (FileRef(culprit),), Advice(advice), details))


def _is_for_other_cuda(toolchain: Toolchain, cuda: str) -> bool:
    """torch refuses another major, and only warns of another minor."""
    return numbers_in(toolchain.nvcc)[:1] != numbers_in(cuda)[:1]


def _refuses_gcc(toolchain: Toolchain) -> bool:
    return bool(toolchain.gcc and toolchain.newest_gcc and int(toolchain.gcc) > int(toolchain.newest_gcc))
