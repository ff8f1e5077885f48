"""Run every check, in the order that is listed here.

A check sees only the faults that those before it left unexplained. So within a phase the more specific cause comes
first, and a line whose place matters says why.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import TypeVar

from msgspec.structs import replace

from cudacanary.checks import (
    add_ons,
    builds,
    changes,
    compilers,
    driver,
    environment,
    hardware,
    library_files,
    library_loading,
    requirements,
    variables,
    windows_cuda,
    windows_runtime,
)
from cudacanary.checks.facts import EnvironmentFacts, Explanation, Facts, MachineFacts, Remaining
from cudacanary.messages import say, verbatim
from cudacanary.model.finding import Finding, Kind

MachineCheck = Callable[[MachineFacts, Remaining], Iterable[Explanation]]
Check = Callable[[Facts, Remaining], Iterable[Explanation]]
EnvironmentCheck = Callable[[EnvironmentFacts, Remaining], Iterable[Explanation]]
F = TypeVar("F")


def _on_windows(check: Check) -> Check:
    """Limit a check to Windows."""
    return wraps(check)(lambda facts, remaining: check(facts, remaining) if facts.inventory.host.windows else ())


MACHINE: tuple[MachineCheck, ...] = (
    driver.no_gpu,
    driver.shadowed_driver_library,
    driver.wrong_kernel_module,
    variables.hidden_gpus,  # after the kernel module: a variable cannot hide a GPU that is not there
    driver.other_driver_failure,  # takes any failure that those above did not name
    driver.next_kernel_lacks_module,
)
"""Checks that the driver finds a GPU. These run once per scan, whatever the framework checks find."""

PRECONDITIONS: tuple[Check, ...] = (
    builds.hidden_copy,  # first, since the rest would judge the wrong copy
    builds.incomplete_build,
    hardware.processor_lacks_avx,
    builds.build_without_cuda,
)
"""Checks that the build can work here at all. If it cannot, the later checks are skipped."""

CAUSES: tuple[Check, ...] = (
    library_files.unreadable_library,  # first, since to the others such a file looks missing or damaged
    library_loading.executable_stack,
    requirements.incompatible_versions,
    _on_windows(windows_cuda.wrong_cudnn_build),  # before the next, which would blame PATH for the same DLL
    variables.shadowed_library,
    _on_windows(windows_runtime.wrong_msvc_runtime),
    library_files.overwritten_library,
    library_files.altered_library,  # after overwritten_library: an overwritten file looks altered too
    compilers.wrong_kernel_compiler,  # before the next, which would take it for harmless
    requirements.unmet_requirements,
    library_files.lost_library,  # after unmet_requirements: removing a package also deletes shared files
    library_loading.library_of_other_cuda,
    _on_windows(windows_cuda.missing_driver_dll),
    _on_windows(windows_cuda.missing_cuda_install),
)
"""Checks that explain why the framework's libraries do not load."""

FALLBACK: Check = library_loading.unexplained_faults
"""Reports every fault that is still unexplained."""

ADVISORIES: tuple[Check, ...] = (
    hardware.missing_gpu_code,
    driver.driver_too_old,  # after missing_gpu_code: a newer driver cannot help a build with no code for the GPU
    variables.platform_variable,
    add_ons.mismatched_add_ons,  # after missing_gpu_code too
    library_loading.needs_preloading,
    _on_windows(windows_cuda.renamed_dll),
    compilers.missing_libdevice,
    compilers.wrong_extension_compiler,
    builds.unreadable_metadata,
    hardware.beyond_tables,
)
"""Checks for problems that remain when the libraries load. These explain no fault."""

ENVIRONMENT: tuple[EnvironmentCheck, ...] = (
    environment.unreadable_folders,  # before the next, which would report such a framework as gone
    environment.vanished_framework,
    changes.lost_files,
    changes.lost_cuda_support,
    changes.built_for_old_numpy,
    changes.newly_unmet_requirements,  # last, because its evidence is the weakest
)
"""Checks of the packages around the frameworks. These run once, and skip packages that are already blamed."""


def check_machine(facts: MachineFacts) -> list[Finding]:
    checks = (hardware.described_hardware_misfit,) if facts.driver.is_described else MACHINE
    return _run(checks, facts, Remaining(), say("the machine"))


def check_framework(facts: Facts) -> list[Finding]:
    checks = (*PRECONDITIONS, *CAUSES, FALLBACK, *ADVISORIES)
    findings = _run(checks, facts, Remaining(tuple(facts.trace.faults)), facts.build.name)
    return [replace(finding, framework=facts.build.name) for finding in findings]


def check_environment(facts: EnvironmentFacts, found_so_far: Sequence[Finding]) -> list[Finding]:
    remaining = Remaining(findings=tuple(found_so_far))
    return _run(ENVIRONMENT, facts, remaining, say("the packages"))[len(found_so_far) :]


def _run(
    checks: Sequence[Callable[[F, Remaining], Iterable[Explanation]]], facts: F, remaining: Remaining, subject: object
) -> list[Finding]:
    for check in checks:
        try:
            # Collect all results first, so that a check that raises halfway leaves its faults to the others.
            explanations = list(check(facts, remaining))
        except Exception as error:
            topic = check.__name__.replace("_", " ")
            message = say("Could not check {subject} ({topic})", subject=subject, topic=topic)
            explanations = [Explanation(Finding.note(Kind.CHECK_FAILED, message, verbatim(repr(error))))]
        for explanation in explanations:
            remaining = remaining.after(explanation)
        if any(explanation.is_final for explanation in explanations):
            break
    return list(remaining.findings)
