"""On Windows, a DLL has the right name and so imports, but is not what the framework needs."""

from collections.abc import Iterator
from dataclasses import replace

from cudacanary.checks.case import Case
from cudacanary.checks.cuda_advice import add_to_path, both_ways, fitting_cudnn, needed_cudnn, same_cuda
from cudacanary.inventory.nvidia.catalog import component_of
from cudacanary.inventory.nvidia.cuda_folders import is_renamed
from cudacanary.loaders.trace import Library
from cudacanary.model.report import Finding, Fix, Severity, Step


def check(case: Case) -> Iterator[Finding]:
    front = case.trace.loaded("cudnn64_")
    if front and not case.packages.claims(front.path):  # a package's copy is judged by its record
        yield from _unfit_cudnn(case, front)
    for library in case.trace.libraries:
        if library is not front and component_of(library.name) and is_renamed(library.name, library.own_name):
            title = f"{library.name} is a renamed {library.own_name}"
            detail = f"{library.path} has every function that is imported, which is no proof that it works."
            fix = Fix(f"If GPU work fails, install the CUDA Toolkit {case.build.cuda}.")
            yield case.verdict("library-renamed", Severity.NOTE, title, detail, [library.path], fix)


def _unfit_cudnn(case: Case, front: Library) -> Iterator[Finding]:
    build, name = case.build, front.name
    built_for = (case.trace.loaded("cudnn_ops_infer64_") or front).cuda
    too_old = next((fault.versions for fault in case.unexplained if fault.name == name and fault.versions), None)
    if is_renamed(name, front.own_name):
        found = f"cuDNN {front.version}" if front.version else front.own_name
        id, title = "library-renamed", f"{name} is a renamed {front.own_name}: {build} needs the real one, not {found}"
    elif too_old:
        id, title = "cuda-version", f"{build} needs cuDNN {too_old[0]} or later, but finds cuDNN {too_old[1]}"
    elif not same_cuda(built_for, build.cuda):
        id, title = "cuda-version", f"{build} needs cuDNN for CUDA {build.cuda}, but {name} is for CUDA {built_for}"
    else:
        return
    faults = case.claim(lambda fault: fault.name == name or fault.needed_by is front)
    right = fitting_cudnn(case, name)
    steps = [f"replace the cuDNN in {front.path.parent} with {needed_cudnn(case, name)}"]
    if right and front.place.variable:
        steps = [f"{add_to_path(case, right.folder)}, ahead of {front.path.parent}"]
    elif right:
        steps = [f"delete {front.path}", add_to_path(case, right.folder)]
    finding = case.finding(id, title, faults, [front.path], both_ways(case, steps), f"It loads from {front.path}.")
    if id == "library-renamed" and not faults:  # the framework asks cuDNN for its version, and refuses another major
        finding = replace(finding, severity=Severity.ERROR, step=Step.GPU)
    yield replace(finding, library=name)
