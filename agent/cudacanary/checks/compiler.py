"""XLA compiles kernels while the program runs, and needs CUDA's libdevice for that."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from cudacanary.checks.case import Case
from cudacanary.model.report import Finding, Fix, Severity

_LIBDEVICE = "nvvm/libdevice/libdevice.10.bc"
_IN_SITE = ("nvidia/cuda_nvcc", "nvidia/cu{}", "jax_cuda{}_plugin", "jaxlib/cuda")


def check(case: Case) -> Iterator[Finding]:
    build = case.build
    if not build.compiles_with_xla or not build.cuda or case.trace.faults or case.inventory.host.windows:
        return
    if any(os.path.isfile(root / _LIBDEVICE) for root in _roots(case)):
        return
    absent = (d for d in case.dependencies.values() if not d.installed and re.search("-nvcc|-nvvm", d.requirement.name))
    wanted = list(absent)[:1]
    fix = Fix(f"Install CUDA {build.cuda}'s nvcc package, and set XLA_FLAGS=--xla_gpu_cuda_data_dir= to its folder.")
    title = f"{build} cannot find CUDA's libdevice, so compiled GPU operations will fail"
    culprits = [wanted[0].requirement.name if wanted else "libdevice"]
    finding = case.finding("compiler-missing", title, [], culprits, case.advisor.satisfy(wanted) if wanted else fix)
    yield replace(finding, severity=Severity.WARNING, step=None)


def _roots(case: Case) -> Iterator[Path]:
    """Every place that some release looks in."""
    inventory, major = case.inventory, (case.build.cuda or "").partition(".")[0]
    yield from (site.path / name.format(major) for site in inventory.sites for name in _IN_SITE)
    yield from map(Path, re.findall(r"--xla_gpu_cuda_data_dir=(\S+)", inventory.variables.get("XLA_FLAGS", "")))
    for name in ("CUDA_HOME", "CUDA_ROOT", "CUDA_DIR", "CUDA_PATH", "CONDA_PREFIX"):
        yield from inventory.host.folders(inventory.variables, name)
    for name in ("usr/local/cuda", f"usr/local/cuda-{case.build.cuda}", "opt/cuda"):
        yield inventory.host.root / name
