"""The framework is built without CUDA, or was never given its libraries."""

from collections.abc import Iterator

from cudacanary.checks.case import Case
from cudacanary.checks.way_back import moved_parts, way_back
from cudacanary.frameworks.recipe import Build
from cudacanary.inventory.packages import Package
from cudacanary.loaders.trace import FaultKind
from cudacanary.model.report import Finding, Fix, Severity, Step


def check(case: Case) -> Iterator[Finding]:
    build = case.build
    if build.cuda:
        yield from _never_set_up(case)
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
        if gone := [name for name in moved_parts(case) if "-cuda" in name and name not in case.packages.wheels]:
            title = f"{build} has lost {gone[0]}, so it now runs on the CPU"
        yield case.verdict(
            "gpu-build-replaced",
            Severity.ERROR,
            _title(build) or title,
            "Programs that ask whether a GPU is available will run on the CPU without saying so.",
            [build],
            way_back(case) or _way_to_cuda(case, f"Reinstall the CUDA {before} build of {build.name}."),
        )
    else:
        by_choice = build.accelerator or build.recipe.cpu_build_is_incidental or any(n.cuda for n in case.neighbours)
        yield case.verdict(
            "no-cuda-build",
            Severity.WARNING if case.has_gpu and not by_choice else Severity.NOTE,
            _title(build) or f"{build} is a {kind} build and cannot use an NVIDIA GPU",
            "",
            [build],
            _way_to_cuda(case, f"If this environment is meant to use the GPU, install a CUDA build of {build.name}."),
        )


def _never_set_up(case: Case) -> Iterator[Finding]:
    """A package for CPUs and GPUs alike, where there is no GPU or another framework is the one that uses it."""
    build, before = case.build, case.last_good.libraries if case.last_good else {}
    absent = (fault for fault in case.unexplained if fault.kind is FaultKind.MISSING and fault.step is Step.GPU)
    cublas = next((fault for fault in absent if fault.name.startswith("libcublas.")), None)
    if not build.recipe.serves_cpu_users or not cublas or cublas.name in before or case.folder_with(cublas):
        return
    has_wheels = any(d.optional and d.installed and d.installed.binaries for d in case.dependencies.values())
    if not has_wheels and (any(other.cuda for other in case.neighbours) or not case.has_gpu):
        case.claim(lambda fault: fault.step is not Step.IMPORT)
        title = f"{build} has none of its CUDA {build.cuda} libraries, so it runs on the CPU"
        severity = Severity.WARNING if case.has_gpu else Severity.NOTE
        yield case.verdict("no-cuda-build", severity, title, "", [build], case.advisor.install_cuda_extras())


def _title(build: Build) -> str | None:
    return f"{build} cannot use the GPU: {build.no_cuda_because}" if build.no_cuda_because else None


def _buried_gpu_build(case: Case) -> Package | None:
    claims = case.packages.claims(case.build.module) if case.build.module else []
    others = (record.package for record in claims if record.package is not case.build.package)
    # On Linux, plain tensorflow is the GPU build.
    is_cpu_twin = not case.inventory.host.windows and str(case.build).partition(" ")[0].endswith("-cpu")
    return next((package for package in others if is_cpu_twin or package.name.endswith("-gpu")), None)


def _way_to_cuda(case: Case, otherwise: str) -> Fix:
    if not case.build.no_cuda_because:
        return Fix(otherwise)
    if release := next(iter(case.build.recipe.releases(case.build, case.inventory)), None):
        needs = f"which needs CUDA {release.cuda} and cuDNN {release.cudnn}"
        return case.advisor.switch(release, f"Use WSL2, or install {release.distribution} {release.version}, {needs}.")
    return Fix("Use WSL2, or TensorFlow 2.10 in a new environment with Python 3.10, CUDA 11.2 and cuDNN 8.1.")
