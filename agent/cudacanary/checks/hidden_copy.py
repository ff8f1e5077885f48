"""A copy that does not work comes before one that does on sys.path."""

from collections.abc import Iterator

from cudacanary.checks.case import Case
from cudacanary.checks.drift import breaches
from cudacanary.checks.shadowed import removal_advice
from cudacanary.frameworks.recipe import Build
from cudacanary.inventory.environment.syspath import SiteFolder
from cudacanary.inventory.packages import Package
from cudacanary.inventory.packages.wheels import Wheel
from cudacanary.loaders.trace import Trace
from cudacanary.model.report import Finding, Fix, Severity

_OUTSIDE = ("PYTHONPATH", "user")


def check(case: Case) -> Iterator[Finding]:
    build, variables = case.build, case.inventory.variables
    if build.site.origin in _OUTSIDE and not _works(build, case.trace):
        for good in (copy for copy in case.hidden[:1] if _works(copy, case.replay(copy, variables))):
            case.settled = True
            what = f"{'a broken' if build.cuda else 'a CPU-only'} {build}"
            yield _finding(case, build.site, build.package, what, str(good), good.site)
            return

    imported = (case.dependencies.get(name) for name in sorted(build.recipe.imported_requirements))
    unmet = [(d.installed, d.requirement) for d in imported if d and not d.met and not d.too_new]
    for package, requirement in (*((breach.installed, breach.requirement) for breach in breaches(case)), *unmet):
        if isinstance(package, Wheel) and package.site.origin in _OUTSIDE and package not in case.blamed:
            for copy in (copy for copy in case.packages.copies(package.name)[1:2] if requirement.allows(copy.version)):
                case.blamed.add(package)
                yield _finding(
                    case, package.site, package, f"{package}, which {build.name} cannot use,", copy.version, copy.site
                )


def _finding(case: Case, site: SiteFolder, package: Package | None, bad: str, good: str, behind: SiteFolder) -> Finding:
    name = package or case.build
    if site.origin == "PYTHONPATH":
        source, fix = "PYTHONPATH", removal_advice(case, "PYTHONPATH", [str(site.path)])
    else:
        source, summary = (
            "The user site",
            f"Remove {name} from the user site, or set PYTHONNOUSERSITE=1 for this environment.",
        )
        fix = case.advisor.uninstall(package, summary) if package else Fix(summary)
    return case.verdict(
        "package-shadowed",
        Severity.ERROR,
        f"{source} puts {bad} in front of this environment's {good}",
        f"Python imports it from {site.path} and never reaches {behind.path}.",
        [source if site.origin == "PYTHONPATH" else site.path, name],
        fix,
    )


def _works(build: Build, trace: Trace) -> bool:
    return bool(build.cuda and build.module) and not build.lost_files and not any(f.certain for f in trace.faults)
