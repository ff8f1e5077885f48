"""The framework is built without CUDA."""

from collections.abc import Iterator

from cudacanary.checks.case import Case
from cudacanary.frameworks.recipe import Build
from cudacanary.inventory.package import Package
from cudacanary.report import Finding, Fix, Severity


def check(case: Case) -> Iterator[Finding]:
    build = case.build
    if build.cuda:
        return
    kind = build.accelerator or "CPU-only"
    before = case.last_good.frameworks.get(build.name) if case.last_good else None
    if build.package and (buried := _buried_gpu_build(case)):
        case.settled = True
        title = f"The {kind} {build} overwrote {buried}, so the GPU is no longer used"
        detail = f"Both packages install {build.folder}."
        fix = case.advisor.reclaim_files(buried, build.package)
        yield case.verdict("gpu-build-replaced", Severity.ERROR, title, detail, [build], fix)
    elif before:
        case.settled = True
        title = f"The {kind} build {build} replaced a CUDA {before} build, so the GPU is no longer used"
        yield case.verdict(
            "gpu-build-replaced",
            Severity.ERROR,
            _title(build) or title,
            "Programs that ask whether a GPU is available will run on the CPU without saying so.",
            [build],
            way_back(case) or _way_to_cuda(case, f"Reinstall the CUDA {before} build of {build.name}."),
        )
    else:
        yield case.verdict(
            "no-cuda-build",
            Severity.WARNING if case.has_gpu and not build.accelerator else Severity.NOTE,
            _title(build) or f"{build} is a {kind} build and cannot use an NVIDIA GPU",
            "",
            [build],
            _way_to_cuda(case, f"If this environment is meant to use the GPU, install a CUDA build of {build.name}."),
        )


def _title(build: Build) -> str | None:
    return f"{build} cannot use the GPU: {build.no_cuda_because}" if build.no_cuda_because else None


def _buried_gpu_build(case: Case) -> Package | None:
    claims = case.packages.claims(case.build.module) if case.build.module else []
    others = (record.package for record in claims if record.package is not case.build.package)
    return next((package for package in others if package.name.endswith("-gpu")), None)


def _way_to_cuda(case: Case, otherwise: str) -> Fix:
    if not case.build.no_cuda_because:
        return Fix(otherwise)
    if release := next(iter(case.build.recipe.releases(case.build, case.inventory)), None):
        needs = f"which needs CUDA {release.cuda} and cuDNN {release.cudnn}"
        return case.advisor.switch(release, f"Use WSL2, or install {release.distribution} {release.version}, {needs}.")
    return Fix("Use WSL2, or TensorFlow 2.10 in a new environment with Python 3.10, CUDA 11.2 and cuDNN 8.1.")


def way_back(case: Case) -> Fix | None:
    """Restore the framework, and the add-ons and imported requirements that moved with it."""
    package, advisor, recipe = case.build.package, case.advisor, case.build.recipe
    if not package:
        return None
    names = [package.name] if advisor.has_moved(package) else []
    if not names:  # it may have come under another of its names
        names = [name for name in recipe.distributions if name != package.name and advisor.good_version(name, package)]
    users = [user for name in recipe.distributions for user, _ in case.packages.dependents(name, like=package)]
    imported = (case.packages.installed(name, like=package) for name in sorted(recipe.imported_requirements))
    compiled = [other.name for other in (*users, *imported) if other and other.binaries and advisor.has_moved(other)]
    return advisor.restore(list(dict.fromkeys(names + compiled)), package) if names else None
