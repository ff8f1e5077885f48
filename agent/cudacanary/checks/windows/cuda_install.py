"""The CUDA toolkit or the cuDNN that the framework needs is absent, off PATH or of another version."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.checks.explanation import Explanation, Remaining, from_faults
from cudacanary.checks.facts import Facts
from cudacanary.checks.windows.getting_cuda import by_one_command, cudnn_at_hand, download_cudnn, download_toolkit
from cudacanary.frameworks.recipe import Build
from cudacanary.inventory.nvidia.catalog import component_of, cudnn_major
from cudacanary.inventory.nvidia.cuda_folders import CUDNN_DLL, cudnns_in, toolkits_in
from cudacanary.loaders.trace import Fault, FaultKind
from cudacanary.model.culprits import Culprit, FileRef, VariableRef
from cudacanary.model.finding import Severity, Step
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import (
    AddToPath,
    Advice,
    BuildForThisCuda,
    Either,
    FirstOf,
    InOrder,
    Remedy,
    SetVariable,
    Unpack,
)
from cudacanary.sentences import libraries
from cudacanary.sentences import windows as say
from cudacanary.sentences.lists import listing
from cudacanary.sentences.message import Message


class _Gap(Struct, frozen=True, kw_only=True):
    """One of the two products, which the loader does not find in the version that is needed."""

    product: str
    version: str
    files: list[str]
    versions_in: Callable[[Path], list[str]]
    """The product's versions in a folder, as they are shown."""
    on_path: list[str]
    """The other versions that the loader can reach."""
    anywhere: list[str]
    folders: list[Path]
    """Where the right one is, or will be once it is unpacked."""
    download: Advice
    unpack: Unpack | None = None

    @property
    def is_installed(self) -> bool:
        return bool(self.folders) and not self.unpack


def check(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    faults = [fault for fault in remaining.faults if _is_absent_cuda_library(fault)]
    if not faults:
        return
    gaps = []
    if of_toolkit := [fault.name for fault in faults if not fault.name.startswith("cudnn")]:
        gaps.append(_toolkit_gap(facts, of_toolkit))
    if cudnn := next((fault.name for fault in faults if CUDNN_DLL.fullmatch(fault.name)), None):
        gaps.append(_cudnn_gap(facts, cudnn))
    kind = Kind.CUDA_VERSION if any(gap.on_path or not gap.is_installed for gap in gaps) else Kind.LIBRARY_UNREACHABLE
    searches_path = facts.searches_path_for(faults[0].name)
    variable = "PATH" if searches_path else facts.build.recipe.toolkit_variable or "PATH"
    culprits: list[Culprit] = [*(FileRef(gap.files[0]) for gap in gaps), VariableRef(variable)]
    message, remedy = _message(facts.build, gaps, searches_path), _remedy(facts, gaps, searches_path)
    finding = from_faults(kind, message, faults, culprits, remedy, *_whereabouts(facts, gaps))
    # Some frameworks' one package serves machines without a GPU too.
    is_set_up = facts.has_gpu or facts.trace.loaded("cu") or any(gap.on_path or gap.is_installed for gap in gaps)
    if not is_set_up and finding.step is not Step.IMPORT:
        finding = replace(finding, severity=Severity.NOTE)
    yield Explanation(finding, faults)


def _is_absent_cuda_library(fault: Fault) -> bool:
    is_part = fault.name.startswith("cudnn_")
    return fault.kind is FaultKind.MISSING and not fault.suspects and not is_part and bool(component_of(fault.name))


def _toolkit_gap(facts: Facts, names: list[str]) -> _Gap:
    version = facts.build.cuda or ""
    return _Gap(
        product="CUDA",
        version=version,
        files=names,
        versions_in=toolkits_in,
        on_path=[found for folder in facts.searched_for_cuda for found in toolkits_in(folder)],
        anywhere=[found for folder in facts.cuda_folders.all for found in toolkits_in(folder)],
        folders=facts.cuda_folders.with_all(names),
        download=download_toolkit(version),
    )


def _cudnn_gap(facts: Facts, name: str) -> _Gap:
    def other_majors(folders: Sequence[Path]) -> list[str]:
        return [cudnn_major(cudnn.name) for folder in folders for cudnn in cudnns_in(folder) if cudnn.name != name]

    folder, unpack = cudnn_at_hand(facts, name)
    return _Gap(
        product="cuDNN",
        version=cudnn_major(name),
        files=[name],
        versions_in=lambda folder: [cudnn.version for cudnn in cudnns_in(folder)],
        on_path=other_majors(facts.searched_for_cuda),
        anywhere=other_majors(facts.cuda_folders.all),
        folders=[folder] if folder else [],
        download=download_cudnn(facts, name),
        unpack=unpack,
    )


def _remedy(facts: Facts, gaps: list[_Gap], searches_path: bool) -> Remedy:
    """What is on the machine comes first, then what one command fetches, and a download last."""
    steps: list[Remedy] = [gap.unpack for gap in gaps if gap.unpack]
    if folders := list(dict.fromkeys(folder for gap in gaps for folder in gap.folders)):
        steps.append(AddToPath(tuple(map(str, folders))) if searches_path else _without_path(facts.build, folders[0]))
    if not (downloads := [gap.download for gap in gaps if not gap.folders]):
        return Either(InOrder(tuple(steps)), BuildForThisCuda())
    installs = by_one_command(facts, [file for gap in gaps for file in gap.files], searches_path=searches_path)
    return FirstOf((*installs, Either(BuildForThisCuda(), InOrder((*downloads, *steps)))))


def _without_path(build: Build, folder: Path) -> Remedy:
    toolkit = next((each.parent for each in (folder, folder.parent) if each.name.lower() == "bin"), None)
    if build.recipe.toolkit_variable and toolkit:
        return SetVariable(build.recipe.toolkit_variable, str(toolkit))
    return Advice(libraries.ADD_DLL_DIRECTORY(folder=repr(str(folder))))


def _message(build: Build, gaps: list[_Gap], searches_path: bool) -> Message:
    needs: str | Message = listing(f"{gap.product} {gap.version}" for gap in gaps)
    if len(gaps) == 1:
        (gap,) = gaps
        needs = f"{gap.product} {gap.version} ({gap.files[0]})"
        if gap.version in gap.on_path:
            return say.INSTALL_LACKS_FILE(build=build, file=gap.files[0], product=gap.product, version=gap.version)
    if any(gap.is_installed for gap in gaps):
        if not searches_path and (variable := build.recipe.toolkit_variable):
            return say.VARIABLE_LEADS_ELSEWHERE(build=build, needs=needs, variable=variable)
        if not searches_path:
            return say.OFF_DLL_PATH(build=build, needs=needs)
        if others := [_versions_of(gap.product, gap.on_path) for gap in gaps if gap.on_path]:
            return say.PATH_HAS_OTHER(build=build, needs=needs, others=listing(others))
        if all(gap.is_installed for gap in gaps):
            return say.INSTALLED_OFF_PATH(len(gaps), build=build, needs=needs)
        return say.NOT_ON_PATH(build=build, needs=needs)
    found = {gap.product: dict.fromkeys(versions) for gap in gaps if (versions := gap.on_path or gap.anywhere)}
    if not found:
        return say.NOT_INSTALLED(len(gaps), build=build, needs=needs)
    installed = listing(_versions_of(product, versions) for product, versions in found.items())
    return say.OTHER_INSTALLED(sum(map(len, found.values())), build=build, needs=needs, installed=installed)


def _versions_of(product: str, versions: Iterable[str], most: int = 2) -> Message:
    return say.PRODUCT_VERSIONS(product=product, versions=listing(versions, most))


def _whereabouts(facts: Facts, gaps: list[_Gap]) -> Iterator[Message]:
    searched = facts.searched_for_cuda
    for gap in gaps:
        others = gap.folders if gap.is_installed else facts.cuda_folders.all
        for folder in dict.fromkeys([*searched, *others]):
            if versions := gap.versions_in(folder):
                found = _versions_of(gap.product, versions, 3)
                yield (
                    say.IS_IN(found=found, folder=folder)
                    if folder in searched
                    else say.IS_IN_UNSEARCHED(found=found, folder=folder)
                )
