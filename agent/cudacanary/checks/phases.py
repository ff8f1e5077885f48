"""Every check, in the order in which it runs.

A check sees only the faults that those before it left unexplained. So within a phase the more specific cause comes
first, and a line whose place matters says why.
"""

import importlib
from collections.abc import Callable, Iterable

from cudacanary.checks.environment import closed_folders, cuda_support, lost_files, numpy_abi, vanished
from cudacanary.checks.environment import requirements as changed_requirements
from cudacanary.checks.explanation import Explanation, Remaining
from cudacanary.checks.facts import EnvironmentFacts, Facts, MachineFacts
from cudacanary.checks.libraries import (
    altered,
    executable_stack,
    lost,
    other_cuda,
    overwritten,
    preloading,
    shadowed,
    unreadable,
    unresolved,
)
from cudacanary.checks.machine import (
    driver_failure,
    driver_library,
    driver_version,
    gpu_code,
    hidden_gpus,
    kernel_module,
    next_kernel,
    no_gpu,
    platform_variable,
    processor,
)
from cudacanary.checks.packages import (
    add_ons,
    compiler,
    cpu_build,
    drift,
    extension_compiler,
    hidden_copy,
    incomplete,
    kernel_compiler,
    metadata,
    requirements,
)

MachineCheck = Callable[[MachineFacts, Remaining], Iterable[Explanation]]
Check = Callable[[Facts, Remaining], Iterable[Explanation]]
EnvironmentCheck = Callable[[EnvironmentFacts, Remaining], Iterable[Explanation]]


def _on_windows(name: str) -> Check:
    """A check in windows/, which no other system has to load."""

    def check(facts: Facts, remaining: Remaining) -> Iterable[Explanation]:
        return importlib.import_module(check.__module__).check(facts, remaining) if facts.inventory.host.windows else ()

    check.__module__ = f"cudacanary.checks.windows.{name}"
    return check


MACHINE: tuple[MachineCheck, ...] = (
    no_gpu.check,
    driver_library.check,
    kernel_module.check,
    hidden_gpus.check,  # after kernel_module: a variable cannot hide a GPU that is not there
    driver_failure.check,  # takes any failure that those above did not name
    next_kernel.check,
)
"""Whether the driver offers a GPU. These run once for a scan, whatever the frameworks' checks find."""

PRECONDITIONS: tuple[Check, ...] = (
    hidden_copy.check,  # first, since the rest would judge the wrong copy
    incomplete.check,
    processor.check,
    cpu_build.check,
)
"""Whether the build can work here at all. If not, its other checks are beside the point."""

CAUSES: tuple[Check, ...] = (
    unreadable.check,  # first, since to the others such a file looks missing or damaged
    executable_stack.check,
    drift.check,
    _on_windows("cudnn_build"),  # before shadowed, which would blame PATH for the same DLL
    shadowed.check,
    _on_windows("msvc_runtime"),
    overwritten.check,
    altered.check,  # after overwritten: a file that another package wrote looks altered too
    kernel_compiler.check,  # before requirements, which would take it for harmless
    requirements.check,
    lost.check,  # after requirements: removing a required package also takes the files that it shares
    other_cuda.check,
    _on_windows("driver_dll"),
    _on_windows("cuda_install"),
)
"""Why its libraries do not load."""

FALLBACK: Check = unresolved.check
"""Reports every fault that is left, so that none goes unsaid."""

ADVISORIES: tuple[Check, ...] = (
    gpu_code.check,
    driver_version.check,  # after gpu_code: a newer driver cannot help a build that has no code for the GPU
    platform_variable.check,
    add_ons.check,  # after gpu_code too
    preloading.check,
    _on_windows("renamed"),
    compiler.check,
    extension_compiler.check,
    metadata.check,
)
"""What may be wrong although its libraries load. These explain no fault."""

ENVIRONMENT: tuple[EnvironmentCheck, ...] = (
    closed_folders.check,  # before vanished, to which such a framework is gone
    vanished.check,
    lost_files.check,
    cuda_support.check,
    numpy_abi.check,
    changed_requirements.check,  # last, since it knows least of the harm
)
"""What a change did to the packages around the frameworks. These run once, and skip what is accused already."""
