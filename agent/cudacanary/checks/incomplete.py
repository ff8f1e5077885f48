"""The framework's own package lacks files, or was built for another Python."""

from collections.abc import Iterator
from dataclasses import replace

from cudacanary.checks.case import Case
from cudacanary.report import Finding, Fix, Severity, Step
from cudacanary.text import dotted, listing


def check(case: Case) -> Iterator[Finding]:
    build = case.build
    if build.lost_files:
        id, title = "package-incomplete", f"{build} is incomplete: it lacks {listing(build.lost_files)}"
        detail = f"An install into {build.site.path} was interrupted, or files were deleted."
    elif not build.module:
        python = dotted(case.inventory.environment.version)
        id, title = "python-mismatch", f"{build} was built for another Python than this environment's {python}"
        detail = f"{build.folder} holds only {listing(build.other_modules)}."
    else:
        return
    case.settled = True
    fix = case.advisor.reinstall(build.package) if build.package else Fix(f"Reinstall {build.name}.")
    yield replace(case.verdict(id, Severity.ERROR, title, detail, [build], fix), step=Step.IMPORT)
