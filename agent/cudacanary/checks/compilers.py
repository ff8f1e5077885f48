"""Checks of the compilers that a framework uses at run time, or to build extensions."""

import re
from collections.abc import Iterator
from pathlib import Path

from cudacanary.checks.facts import Explanation, Facts, Remaining
from cudacanary.frameworks.recipe import Build
from cudacanary.inventory.inventory import Inventory
from cudacanary.messages import Sentence, say
from cudacanary.model.culprits import Culprit, FileRef, PackageRef
from cudacanary.model.finding import Finding, Kind, Severity
from cudacanary.model.remedies import Advice, Remedy, Satisfy
from cudacanary.model.snapshot import Toolchain
from cudacanary.text import numbers_in

_LIBDEVICE = "nvvm/libdevice/libdevice.10.bc"
_ROOTS_IN_SITE = ("nvidia/cuda_nvcc", "nvidia/cu{}", "jax_cuda{}_plugin", "jaxlib/cuda")


def missing_libdevice(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """Report that CUDA's libdevice is missing. XLA needs it to compile kernels at run time."""
    build, inventory = facts.build, facts.inventory
    if not build.compiles_with_xla or not build.cuda or facts.trace.faults or inventory.host.windows:
        return
    if any(inventory.disk.is_file(root / _LIBDEVICE) for root in _libdevice_roots(build, inventory)):
        return
    culprit: Culprit = FileRef("libdevice")
    advice = Sentence("Install CUDA {cuda}'s nvcc package, and set XLA_FLAGS=--xla_gpu_cuda_data_dir= to its folder.")
    remedy: Remedy = Advice(advice(cuda=build.cuda))
    for name, dependency in facts.dependencies.items():
        if not dependency.installed and re.search("-nvcc|-nvvm", name):
            culprit, remedy = PackageRef(name), Satisfy((dependency.wanted,))
            break
    message = say("{build} cannot find CUDA's libdevice, so compiled GPU operations will fail", build=build)
    yield Explanation(Finding(Kind.COMPILER_MISSING, Severity.WARNING, message, (culprit,), remedy))


def wrong_kernel_compiler(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """Report a kernel compiler, such as Triton, that is not the version that the framework requires.

    Cases that do not deserve a warning are left to `unmet_requirements`, which makes a note.
    """
    build, jit, quiet = facts.build, facts.build.recipe.jit, facts.last_quiet
    for name, dependency in facts.dependencies.items():
        if not jit or not jit.packages.fullmatch(name) or dependency.met or name in remaining.dealt_with:
            continue
        package = dependency.installed.ref if dependency.installed else facts.sibling_ref(name)
        before = quiet.version_of(package)
        did_fit = before is not None and dependency.requirement.allows(before)
        has_framework_moved = before is not None and quiet.version_of(build.ref) not in (None, build.version)
        file = facts.inventory.project.file_with(jit.used_by)
        if did_fit or has_framework_moved or file:
            detail = say("Only code that compiles kernels needs it, such as torch.compile.")
            if file:
                detail = say("{file} compiles.", file=file)
            message, remedy = dependency.complaint(build), Satisfy((dependency.wanted,))
            finding = Finding(Kind.COMPILER_MISMATCH, Severity.WARNING, message, (package,), remedy, (detail,))
            yield Explanation(finding, packages=[name])


def wrong_extension_compiler(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """Report that the machine's nvcc, or the gcc that it calls, cannot build extensions for the framework."""
    build, now, before = facts.build, facts.toolchain, facts.last_quiet.toolchain
    if not build.cuda or not build.recipe.extensions_built_by:
        return
    advice = say("Install the CUDA Toolkit {cuda}, and set CUDA_HOME to its folder.", cuda=build.cuda)
    if now and _is_for_other_cuda(now, build.cuda):
        culprit = now.nvcc_path
        template = Sentence("nvcc {nvcc} cannot build extensions for {build}, which is for CUDA {cuda}")
        message = template(nvcc=now.nvcc, build=build, cuda=build.cuda)
    elif now and _refuses_gcc(now):
        culprit = "gcc"
        message = say("nvcc {nvcc} refuses gcc {gcc}, so no CUDA extension can be built", nvcc=now.nvcc, gcc=now.gcc)
        advice = say("Install gcc {newest}, and set CC and CXX to its gcc and g++.", newest=now.newest_gcc)
    elif not now and before and not facts.inventory.disk.exists(before.nvcc_path):
        culprit = before.nvcc_path
        message = say("nvcc {nvcc} is gone, so no CUDA extension can be built", nvcc=before.nvcc)
    else:
        return
    cuda_before = facts.last_quiet.frameworks.get(build.name)
    did_fit = before and cuda_before and not _is_for_other_cuda(before, cuda_before) and not _refuses_gcc(before)
    file = facts.inventory.project.file_with(build.recipe.extensions_built_by)
    details = (
        *([say("Builds take {file}.", file=now.nvcc_path)] if now else []),
        *([say("{file} compiles.", file=file)] if file else []),
    )
    severity = Severity.WARNING if did_fit or file else Severity.NOTE
    yield Explanation(Finding(Kind.COMPILER_MISMATCH, severity, message, (FileRef(culprit),), Advice(advice), details))


def _libdevice_roots(build: Build, inventory: Inventory) -> Iterator[Path]:
    """Yield every folder that some XLA release searches for libdevice."""
    yield from (site.path / name.format(build.cuda_major) for site in inventory.sites for name in _ROOTS_IN_SITE)
    yield from map(Path, re.findall(r"--xla_gpu_cuda_data_dir=(\S+)", inventory.variables.get("XLA_FLAGS", "")))
    for name in ("CUDA_HOME", "CUDA_ROOT", "CUDA_DIR", "CUDA_PATH", "CONDA_PREFIX"):
        yield from inventory.host.folders(inventory.variables, name)
    for name in ("usr/local/cuda", f"usr/local/cuda-{build.cuda}", "opt/cuda"):
        yield inventory.host.root / name


def _is_for_other_cuda(toolchain: Toolchain, cuda: str) -> bool:
    """Compare major versions only: torch refuses a different major, and only warns about a different minor."""
    return numbers_in(toolchain.nvcc)[:1] != numbers_in(cuda)[:1]


def _refuses_gcc(toolchain: Toolchain) -> bool:
    return bool(toolchain.gcc and toolchain.newest_gcc and int(toolchain.gcc) > int(toolchain.newest_gcc))
