"""On Windows, the CUDA toolkit or the cuDNN that the framework needs is absent, off PATH or of another version."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from cudacanary.checks.case import Case
from cudacanary.checks.cuda_advice import add_to_path, both_ways, fitting_cudnn, needed_cudnn, searched_folders
from cudacanary.inventory.nvidia.catalog import component_of
from cudacanary.inventory.nvidia.cuda_folders import CUDNN_DLL, cudnns_in, toolkits_in
from cudacanary.loaders.trace import Fault, FaultKind
from cudacanary.model.report import Finding, Severity, Step
from cudacanary.text import listing


@dataclass(frozen=True)
class _Gap:
    product: str
    version: str
    file: str
    on_path: list[str]
    """The other versions that the loader can reach."""
    elsewhere: list[str]
    folder: Path | None
    """Where the right one is."""
    to_install: str


def check(case: Case) -> Iterator[Finding]:
    if not case.inventory.host.windows or not (faults := case.claim(_is_absent_cuda_library)):
        return
    names = [fault.name for fault in faults]
    gaps = [_toolkit_gap(case, toolkit)] if (toolkit := [n for n in names if not n.startswith("cudnn")]) else []
    gaps += [_cudnn_gap(case, name) for name in names if CUDNN_DLL.fullmatch(name)][:1]
    steps = [add_to_path(case, gap.folder) if gap.folder else f"install {gap.to_install}" for gap in gaps]
    if absent := [gap for gap in gaps if not gap.folder]:
        steps.append(f"put the new bin {'folders' if len(absent) > 1 else 'folder'} on PATH")
    finding = case.finding(
        "cuda-version" if any(gap.on_path or not gap.folder for gap in gaps) else "library-unreachable",
        _title(case, gaps),
        faults,
        [*(gap.file for gap in gaps), "PATH"],
        both_ways(case, list(dict.fromkeys(steps))),
        "\n".join(_whereabouts(case, gaps)),
    )
    # Since 2.1 TensorFlow's one package serves machines without a GPU too.
    set_up = case.has_gpu or case.trace.loaded("cu") or any(gap.on_path or gap.folder for gap in gaps)
    yield finding if set_up or finding.step is Step.IMPORT else replace(finding, severity=Severity.NOTE)


def _is_absent_cuda_library(fault: Fault) -> bool:
    is_part = fault.name.startswith("cudnn_")
    return fault.kind is FaultKind.MISSING and not fault.suspects and not is_part and bool(component_of(fault.name))


def _toolkit_gap(case: Case, names: list[str]) -> _Gap:
    on_path, anywhere = (
        [version for folder in folders for version in toolkits_in(folder)]
        for folders in (searched_folders(case), case.cuda_folders.all)
    )
    version = case.build.cuda or ""
    folder = case.cuda_folders.with_all(names)
    return _Gap("CUDA", version, names[0], on_path, anywhere, folder, f"the CUDA Toolkit {version}")


def _cudnn_gap(case: Case, name: str) -> _Gap:
    on_path, anywhere = (
        [_major(cudnn.name) for folder in folders for cudnn in cudnns_in(folder) if cudnn.name != name]
        for folders in (searched_folders(case), case.cuda_folders.all)
    )
    right = fitting_cudnn(case, name)
    folder = right.folder if right else None
    return _Gap("cuDNN", _major(name), name, on_path, anywhere, folder, needed_cudnn(case, name))


def _major(name: str) -> str:
    return name.removeprefix("cudnn64_").removesuffix(".dll")


def _title(case: Case, gaps: list[_Gap]) -> str:
    needs = listing(f"{gap.product} {gap.version}" for gap in gaps) + (f" ({gaps[0].file})" if len(gaps) == 1 else "")
    verb = "are" if len(gaps) > 1 else "is"
    if len(gaps) == 1 and gaps[0].version in gaps[0].on_path:
        return f"{case.build} needs {gaps[0].file}, which the {gaps[0].product} {gaps[0].version} on PATH lacks"
    if any(gap.folder for gap in gaps):
        if others := [f"{gap.product} {listing(gap.on_path, 2)}" for gap in gaps if gap.on_path]:
            return f"{case.build} needs {needs}, but PATH has {listing(others)}"
        state = "installed but not on PATH" if all(gap.folder for gap in gaps) else "not on PATH"
        return f"{case.build} needs {needs}, which {verb} {state}"
    found = [(gap.product, versions) for gap in gaps if (versions := list(dict.fromkeys(gap.on_path or gap.elsewhere)))]
    if not found:
        return f"{case.build} needs {needs}, which {verb} not installed"
    several = len(found) > 1 or len(found[0][1]) > 1
    installed = listing(f"{product} {listing(versions, 2)}" for product, versions in found)
    return f"{case.build} needs {needs}, but {installed} {'are' if several else 'is'} installed"


def _whereabouts(case: Case, gaps: list[_Gap]) -> Iterator[str]:
    searched = searched_folders(case)
    for gap in gaps:
        for folder in dict.fromkeys([*searched, *([gap.folder] if gap.folder else case.cuda_folders.all)]):
            versions = toolkits_in(folder) if gap.product == "CUDA" else [c.version for c in cudnns_in(folder)]
            if versions:
                reach = "" if folder in searched else ", which Windows does not search"
                yield f"{gap.product} {listing(versions)} is in {folder}{reach}."
