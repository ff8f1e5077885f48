"""The framework is built without CUDA."""

from collections.abc import Iterator

from cudacanary.checks.case import Case
from cudacanary.report import Finding, Fix, Severity


def check(case: Case) -> Iterator[Finding]:
    build = case.build
    if build.cuda:
        return
    kind = build.accelerator or "CPU-only"
    if before := case.last_good.frameworks.get(build.name) if case.last_good else None:
        case.settled = True
        yield case.verdict(
            "gpu-build-replaced",
            Severity.ERROR,
            f"The {kind} build {build} replaced a CUDA {before} build, so the GPU is no longer used",
            "Programs that ask whether a GPU is available will run on the CPU without saying so.",
            [build],
            way_back(case) or Fix(f"Reinstall the CUDA {before} build of {build.name}."),
        )
    else:
        yield case.verdict(
            "no-cuda-build",
            Severity.WARNING if case.has_gpu and not build.accelerator else Severity.NOTE,
            f"{build} is a {kind} build and cannot use an NVIDIA GPU",
            "",
            [build],
            Fix(f"If this environment is meant to use the GPU, install a CUDA build of {build.name}."),
        )


def way_back(case: Case) -> Fix | None:
    """Restore the framework, and the add-ons that moved with it."""
    package, advisor = case.build.package, case.advisor
    if not package:
        return None
    names = [package.name] if advisor.has_moved(package) else []
    if not names:  # it may have come under another of its names
        names = [n for n in case.build.recipe.distributions if n != package.name and advisor.good_version(n, package)]
    add_ons = [user for user, _ in case.packages.dependents(package.name, like=package) if advisor.has_moved(user)]
    compiled = [add_on.name for add_on in add_ons if add_on.binaries]
    return advisor.restore(list(dict.fromkeys(names + compiled)), package) if names else None
