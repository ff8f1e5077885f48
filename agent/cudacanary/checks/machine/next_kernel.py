"""The GPU works now, but the kernel that the next boot starts has no NVIDIA module."""

from collections.abc import Iterator

from cudacanary.checks.explanation import Explanation, Remaining
from cudacanary.checks.facts import MachineFacts
from cudacanary.model.culprits import KernelRef
from cudacanary.model.finding import Finding, Severity
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import BuildKernelModule
from cudacanary.sentences import machine as say


def check(facts: MachineFacts, remaining: Remaining) -> Iterator[Explanation]:
    kernel = facts.inventory.kernel
    if not facts.driver.usable or kernel.builds_modules_at_boot:
        return
    # Arch deletes the running kernel's modules when it installs the next.
    uses_module = kernel.has_module(kernel.running) or kernel.loaded_driver
    if uses_module and (release := kernel.next_boot) and kernel.has_module(release) is False:
        message = say.NEXT_KERNEL(release=release)
        yield Explanation(
            Finding(
                Kind.DRIVER_NEXT_KERNEL, Severity.WARNING, message, (KernelRef(release),), BuildKernelModule(release)
            )
        )
