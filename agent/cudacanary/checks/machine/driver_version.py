"""The driver is too old for the build's CUDA."""

from collections.abc import Iterator

from cudacanary.checks.explanation import Explanation, Remaining
from cudacanary.checks.facts import Facts
from cudacanary.inventory.nvidia.compatibility import driver_runs, oldest_driver
from cudacanary.model.culprits import DriverRef
from cudacanary.model.finding import Finding, Severity, Step
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import Advice, BuildForThisGpu, Either
from cudacanary.sentences import machine as say


def check(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    driver, build, is_wsl = facts.driver, facts.build, facts.inventory.kernel.is_wsl
    if not driver.usable or not driver.cuda or not build.cuda:
        return
    if driver_runs(driver.cuda, build.cuda) or remaining.lacks_code_for_gpu:
        return
    oldest = oldest_driver(build.cuda, "windows" if is_wsl else facts.inventory.host.system)
    needed = say.DRIVER_FROM(oldest=oldest) if oldest else say.DRIVER_FOR(cuda=build.cuda_major)
    message = say.DRIVER_TOO_OLD(
        build=build, cuda=build.cuda, needed=needed, version=driver.version, offered=driver.cuda
    )
    advice = say.INSTALL_ON_WINDOWS(driver=needed) if is_wsl else say.INSTALL(driver=needed)
    culprits, remedy = (DriverRef(driver.version), build.ref), Either(BuildForThisGpu(), Advice(advice))
    yield Explanation(Finding(Kind.DRIVER_TOO_OLD, Severity.ERROR, message, culprits, remedy, step=Step.GPU))
