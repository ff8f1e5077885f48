"""A GPU and a driver that the user has described do not go together, or one of the two is not known."""

from collections.abc import Iterator

from cudacanary.checks.explanation import Explanation, Remaining
from cudacanary.checks.facts import MachineFacts
from cudacanary.inventory.nvidia.compatibility import cuda_of_driver, first_branch_for_gpu, old_generation
from cudacanary.inventory.nvidia.driver import Driver
from cudacanary.model.culprits import DriverRef, GpuRef
from cudacanary.model.finding import Finding, Severity
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import Advice
from cudacanary.sentences import machine as say
from cudacanary.text import numbers_in


def check(facts: MachineFacts, remaining: Remaining) -> Iterator[Explanation]:
    driver = facts.driver
    if not driver.cuda:
        yield Explanation(Finding.note(Kind.NO_GPU, say.DRIVER_NOT_JUDGED()))
    elif not driver.devices[0].architecture:
        yield Explanation(Finding.note(Kind.NO_GPU, say.GPU_NOT_JUDGED()))
    elif finding := misfit(driver):
        yield Explanation(finding)


def misfit(driver: Driver) -> Finding | None:
    """The error for a driver that is too new or too old for its first GPU."""
    device = driver.devices[0]
    if not (driver.cuda and device.architecture):
        return None
    offered, culprits = numbers_in(driver.cuda), (DriverRef(driver.version), GpuRef(device.name))
    # By their CUDA, since Windows goes on to count one branch's releases as 471, 472 and so on.
    if (old := old_generation(device.architecture)) and offered > numbers_in(
        cuda_of_driver(str(old.last_driver)) or ""
    ):
        message, advice = (
            say.GPU_DROPPED(version=driver.version, generation=old.name),
            say.HOLD_DRIVER(branch=old.last_driver),
        )
        return Finding(Kind.DRIVER_DROPPED_GPU, Severity.ERROR, message, culprits, Advice(advice))
    if (branch := first_branch_for_gpu(device.architecture)) and numbers_in(driver.version or "") < (branch,):
        message = say.DRIVER_PREDATES_GPU(version=driver.version, gpu=device.with_architecture, branch=branch)
        advice = say.INSTALL(driver=say.DRIVER_FROM(oldest=branch))
        return Finding(Kind.DRIVER_TOO_OLD, Severity.ERROR, message, culprits, Advice(advice))
    return None
