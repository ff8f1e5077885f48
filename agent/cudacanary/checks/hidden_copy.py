"""A copy of the framework that cannot use the GPU comes before one that can on sys.path."""

from collections.abc import Iterator

from cudacanary.checks.case import Case
from cudacanary.checks.shadowed import removal_advice
from cudacanary.frameworks.recipe import Build
from cudacanary.loaders.trace import Trace
from cudacanary.report import Finding, Fix, Severity


def check(case: Case) -> Iterator[Finding]:
    build, variables = case.build, case.inventory.variables
    if build.site.origin not in ("PYTHONPATH", "user") or _works(build, case.trace):
        return
    good = next((copy for copy in case.hidden[:1] if _works(copy, case.replay(copy, variables))), None)
    if not good:
        return
    case.settled = True
    if build.site.origin == "PYTHONPATH":
        culprit, fix = "PYTHONPATH", removal_advice(case, "PYTHONPATH", [str(build.site.path)])
    else:
        culprit = "The user site"
        summary = f"Remove {build} from the user site, or set PYTHONNOUSERSITE=1 for this environment."
        fix = case.advisor.uninstall(build.package, summary) if build.package else Fix(summary)
    kind = "a broken" if build.cuda else "a CPU-only"
    yield case.verdict(
        "package-shadowed",
        Severity.ERROR,
        f"{culprit} puts {kind} {build} in front of this environment's {good}",
        f"Python imports {build.folder} and never reaches {good.folder}.",
        [build.site.path, build] if culprit != "PYTHONPATH" else [culprit, build],
        fix,
    )


def _works(build: Build, trace: Trace) -> bool:
    return bool(build.cuda and build.module) and not build.lost_files and not any(f.certain for f in trace.faults)
