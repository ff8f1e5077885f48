"""The way to a build of the framework that suits the machine's GPUs and driver."""

from cudacanary.checks.case import Case
from cudacanary.checks.way_back import or_else, way_back
from cudacanary.installers.commands import Pin
from cudacanary.inventory.nvidia.compatibility import driver_runs
from cudacanary.model.report import Fix


def other_build(case: Case, advice: str) -> Fix:
    """The build that last worked on this hardware, or else a known variant of this release, or else only advice."""
    build, driver, last_good = case.build, case.driver, case.last_good
    before = last_good.frameworks.get(build.name) if last_good else None
    same_gpus = last_good and set(last_good.gpus) >= {device.name for device in driver.usable}
    fix = way_back(case) if before and same_gpus and driver_runs(driver.cuda or before, before) else None
    architectures = [device.architecture for device in driver.usable if device.architecture]
    if not fix and (release := build.recipe.variant_for(build, architectures, driver.cuda)):
        tag = release.version.partition("+")[2]
        packages = (add_on.package for add_on in case.add_ons if build.recipe.add_on_series(build, add_on.package.name))
        along = [Pin(f"{package.name}=={package.version.partition('+')[0]}+{tag}") for package in packages]
        fix = case.advisor.switch(
            release, f"Install the CUDA {release.cuda} build, {release.distribution} {release.version}.", along
        )
    return or_else(fix, advice)
