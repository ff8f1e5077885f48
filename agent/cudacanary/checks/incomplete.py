"""The framework's own package lacks files, or was built for another Python."""

from collections.abc import Iterator
from dataclasses import replace

from cudacanary.checks.case import Case
from cudacanary.model.report import Finding, Fix, Severity, Step
from cudacanary.text import listing


def check(case: Case) -> Iterator[Finding]:
    build, misfit = case.build, case.build.misfit
    fix = None
    if build.lost_files:
        id, title = "package-incomplete", f"{build} is incomplete: it lacks {listing(build.lost_files)}"
        detail = f"An install into {build.site.path} was interrupted, or files were deleted."
    elif misfit:
        id, title = "python-mismatch", f"{build} was built for {misfit.built_for}, but this is {misfit.found}"
        detail = f"{case.inventory.environment.python} cannot load {misfit.path}."
        offered = build.recipe.releases(build, case.inventory)
        if misfit.other_processor or (offered and build.version not in (release.version for release in offered)):
            fix = Fix(f"Install {misfit.built_for}, make a new environment with it, and install {build.name} there.")
    else:
        return
    case.settled = True
    fix = fix or (case.advisor.reinstall(build.package) if build.package else Fix(f"Reinstall {build.name}."))
    yield replace(case.verdict(id, Severity.ERROR, title, detail, [build], fix), step=Step.IMPORT)
