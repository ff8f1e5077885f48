"""XLA compiles kernels while the program runs, and needs CUDA's libdevice for that."""

import re
from collections.abc import Iterator
from pathlib import Path

from cudacanary.checks.explanation import Explanation, Remaining
from cudacanary.checks.facts import Facts
from cudacanary.frameworks.recipe import Build
from cudacanary.inventory.inventory import Inventory
from cudacanary.model.culprits import Culprit, FileRef, PackageRef
from cudacanary.model.finding import Finding, Severity
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import Advice, Remedy, Satisfy
from cudacanary.sentences import packages as say

_LIBDEVICE = "nvvm/libdevice/libdevice.10.bc"
_IN_SITE = ("nvidia/cuda_nvcc", "nvidia/cu{}", "jax_cuda{}_plugin", "jaxlib/cuda")


def check(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    build, inventory = facts.build, facts.inventory
    if not build.compiles_with_xla or not build.cuda or facts.trace.faults or inventory.host.windows:
        return
    if any(inventory.disk.is_file(root / _LIBDEVICE) for root in _roots(build, inventory)):
        return
    culprit: Culprit = FileRef("libdevice")
    remedy: Remedy = Advice(say.INSTALL_NVCC(cuda=build.cuda))
    for name, dependency in facts.dependencies.items():
        if not dependency.installed and re.search("-nvcc|-nvvm", name):
            culprit, remedy = PackageRef(name), Satisfy((dependency.wanted,))
            break
    message = say.NO_LIBDEVICE(build=build)
    yield Explanation(Finding(Kind.COMPILER_MISSING, Severity.WARNING, message, (culprit,), remedy))


def _roots(build: Build, inventory: Inventory) -> Iterator[Path]:
    """Every place that some release looks in."""
    yield from (site.path / name.format(build.cuda_major) for site in inventory.sites for name in _IN_SITE)
    yield from map(Path, re.findall(r"--xla_gpu_cuda_data_dir=(\S+)", inventory.variables.get("XLA_FLAGS", "")))
    for name in ("CUDA_HOME", "CUDA_ROOT", "CUDA_DIR", "CUDA_PATH", "CONDA_PREFIX"):
        yield from inventory.host.folders(inventory.variables, name)
    for name in ("usr/local/cuda", f"usr/local/cuda-{build.cuda}", "opt/cuda"):
        yield inventory.host.root / name
