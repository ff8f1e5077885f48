"""Checks of the CUDA Toolkit, the cuDNN and the driver DLL that a Windows machine provides."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.binaries.binary import CUDNN_PARTS_NAMING_CUBLAS
from cudacanary.checks.facts import Explanation, Facts, Remaining, from_faults
from cudacanary.checks.library_loading import add_dll_directory_advice
from cudacanary.frameworks.recipe import Build
from cudacanary.inventory.nvidia.catalog import component_of, cudnn_major, is_renamed
from cudacanary.inventory.nvidia.compatibility import same_cuda
from cudacanary.inventory.nvidia.cuda_folders import (
    CUDNN_DLL,
    cudnn_page,
    cudnns_in,
    downloaded_cudnn,
    toolkit_page,
    toolkits_in,
)
from cudacanary.loaders.trace import Fault, FaultKind, Library
from cudacanary.messages import Message, Sentence, listing, say, say_plural
from cudacanary.model.culprits import Culprit, DriverRef, FileRef, VariableRef
from cudacanary.model.finding import Finding, Kind, Severity, Step
from cudacanary.model.remedies import (
    AddToPath,
    Advice,
    BuildForThisCuda,
    Either,
    FirstOf,
    InOrder,
    InstallCudaExtras,
    InstallFromCondaForge,
    InstallNvidiaWheels,
    Remedy,
    SetVariable,
    Unpack,
)


class _Gap(Struct, frozen=True, kw_only=True):
    """A product, the CUDA Toolkit or cuDNN, that the loader does not find in the required version."""

    product: str
    version: str
    files: list[str]
    versions_in: Callable[[Path], list[str]]
    """Lists the product's versions in a folder, for display."""
    on_path: list[str]
    """The other versions that the loader can reach."""
    anywhere: list[str]
    folders: list[Path]
    """Where the required version is, or will be once it is unpacked."""
    download: Advice
    unpack: Unpack | None = None

    @property
    def is_installed(self) -> bool:
        return bool(self.folders) and not self.unpack


def missing_cuda_install(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """Report a required CUDA Toolkit or cuDNN that is absent, not on PATH or the wrong version."""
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
    finding = from_faults(kind, message, faults, culprits, remedy, *_location_details(facts, gaps))
    # Some frameworks use the same package on machines without a GPU, where missing CUDA is normal.
    is_set_up = facts.has_gpu or facts.trace.loaded("cu") or any(gap.on_path or gap.is_installed for gap in gaps)
    if not is_set_up and finding.step is not Step.IMPORT:
        finding = replace(finding, predicted=Severity.NOTE)
    yield Explanation(finding, faults)


def wrong_cudnn_build(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """Report a cuDNN DLL that has the right name, and so loads, but is not the build that the framework needs."""
    front = facts.trace.loaded("cudnn64_")
    if not front or facts.packages.claims(front.path):  # a package's copy is judged by its record
        return
    build, name, kind = facts.build, front.name, Kind.CUDA_VERSION
    built_for = next(filter(None, map(facts.trace.loaded, CUDNN_PARTS_NAMING_CUBLAS)), front).cuda
    too_old = next((fault.versions for fault in remaining.faults if fault.name == name and fault.versions), None)
    if is_renamed(name, front.own_name):
        kind, found = Kind.LIBRARY_RENAMED, f"cuDNN {front.version}" if front.version else front.own_name
        template = Sentence("{name} is a renamed {own_name}: {build} needs the real one, not {found}")
        message = template(name=name, own_name=front.own_name, build=build, found=found)
    elif too_old:
        template = Sentence("{build} needs cuDNN {needed} or later, but finds cuDNN {found}")
        message = template(build=build, needed=too_old[0], found=too_old[1])
    elif not same_cuda(built_for, build.cuda):
        template = Sentence("{build} needs cuDNN for CUDA {cuda}, but {name} is for CUDA {built_for}")
        message = template(build=build, cuda=build.cuda, name=name, built_for=built_for)
    else:
        return
    faults = [fault for fault in remaining.faults if fault.name == name or fault.needed_by is front]
    remedy = Either(_right_cudnn(facts, front), BuildForThisCuda())
    detail = say("It loads from {file}.", file=front.path)
    finding = from_faults(kind, message, faults, [FileRef(str(front.path))], remedy, detail)
    if kind is Kind.LIBRARY_RENAMED and not faults:  # the framework asks cuDNN for its version, and refuses another
        finding = replace(finding, predicted=Severity.ERROR)
    yield Explanation(replace(finding, evidence=replace(finding.evidence, library=name)), faults)


def renamed_dll(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """Note a CUDA DLL that loads, but was renamed to pass for another version. `wrong_cudnn_build` covers cuDNN."""
    cudnn = facts.trace.loaded("cudnn64_")
    for library in facts.trace.libraries:
        if library is not cudnn and component_of(library.name) and is_renamed(library.name, library.own_name):
            message = say("{name} is a renamed {own_name}", name=library.name, own_name=library.own_name)
            remedy = Advice(say("If GPU work fails, install the CUDA Toolkit {cuda}.", cuda=facts.build.cuda))
            detail = Sentence("{file} has every function that is imported, which is no proof that it works.")
            culprits, details = (FileRef(str(library.path)),), (detail(file=library.path),)
            yield Explanation(Finding(Kind.LIBRARY_RENAMED, Severity.NOTE, message, culprits, remedy, details))


def missing_driver_dll(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """Report a build that imports the driver's DLL on a machine without the driver."""
    build, faults = facts.build, [f for f in remaining.of_kind(FaultKind.MISSING) if f.name == "nvcuda.dll"]
    if faults and facts.driver.is_described:
        message = say("This machine has no NVIDIA GPU, so only the files were checked")
        yield Explanation(Finding.note(Kind.NO_GPU, message), faults)
    elif faults and build.cuda:
        message = say("{build} needs the NVIDIA driver (nvcuda.dll), which is not installed", build=build)
        advice = Sentence("Install the NVIDIA driver. Without an NVIDIA GPU, use a CPU build of {framework}.")
        remedy = Advice(advice(framework=build.name))
        yield Explanation(from_faults(Kind.DRIVER_MISSING, message, faults, [DriverRef()], remedy), faults)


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
        download=_download_toolkit(version),
    )


def _cudnn_gap(facts: Facts, name: str) -> _Gap:
    def other_majors(folders: Sequence[Path]) -> list[str]:
        return [cudnn_major(cudnn.name) for folder in folders for cudnn in cudnns_in(folder) if cudnn.name != name]

    folder, unpack = _local_cudnn(facts, name)
    return _Gap(
        product="cuDNN",
        version=cudnn_major(name),
        files=[name],
        versions_in=lambda folder: [cudnn.version for cudnn in cudnns_in(folder)],
        on_path=other_majors(facts.searched_for_cuda),
        anywhere=other_majors(facts.cuda_folders.all),
        folders=[folder] if folder else [],
        download=_download_cudnn(facts, name),
        unpack=unpack,
    )


def _remedy(facts: Facts, gaps: list[_Gap], searches_path: bool) -> Remedy:
    """Prefer files already on the machine, then an install by one command, then a manual download."""
    steps: list[Remedy] = [gap.unpack for gap in gaps if gap.unpack]
    if folders := list(dict.fromkeys(folder for gap in gaps for folder in gap.folders)):
        steps.append(AddToPath(tuple(map(str, folders))) if searches_path else _without_path(facts.build, folders[0]))
    if not (downloads := [gap.download for gap in gaps if not gap.folders]):
        return Either(InOrder(tuple(steps)), BuildForThisCuda())
    installs = _automatic_installs(facts, [file for gap in gaps for file in gap.files], searches_path=searches_path)
    return FirstOf((*installs, Either(BuildForThisCuda(), InOrder((*downloads, *steps)))))


def _without_path(build: Build, folder: Path) -> Remedy:
    toolkit = next((each.parent for each in (folder, folder.parent) if each.name.lower() == "bin"), None)
    if build.recipe.toolkit_variable and toolkit:
        return SetVariable(build.recipe.toolkit_variable, str(toolkit))
    return add_dll_directory_advice(folder)


def _message(build: Build, gaps: list[_Gap], searches_path: bool) -> Message:
    needs: str | Message = listing(f"{gap.product} {gap.version}" for gap in gaps)
    if len(gaps) == 1:
        (gap,) = gaps
        needs = f"{gap.product} {gap.version} ({gap.files[0]})"
        if gap.version in gap.on_path:
            template = Sentence("{build} needs {file}, which the {product} {version} on PATH lacks")
            return template(build=build, file=gap.files[0], product=gap.product, version=gap.version)
    if any(gap.is_installed for gap in gaps):
        if not searches_path and (variable := build.recipe.toolkit_variable):
            template = Sentence("{build} needs {needs}, but {variable} does not lead to it")
            return template(build=build, needs=needs, variable=variable)
        if not searches_path:
            return say("{build} needs {needs}, and Python does not search PATH for it", build=build, needs=needs)
        if others := [_versions_of(gap.product, gap.on_path) for gap in gaps if gap.on_path]:
            return say("{build} needs {needs}, but PATH has {others}", build=build, needs=needs, others=listing(others))
        if all(gap.is_installed for gap in gaps):
            return say_plural(
                "{build} needs {needs}, which is installed but not on PATH",
                "{build} needs {needs}, which are installed but not on PATH",
                len(gaps),
                build=build,
                needs=needs,
            )
        return say("{build} needs {needs}, which are not on PATH", build=build, needs=needs)
    found = {gap.product: dict.fromkeys(versions) for gap in gaps if (versions := gap.on_path or gap.anywhere)}
    if not found:
        return say_plural(
            "{build} needs {needs}, which is not installed",
            "{build} needs {needs}, which are not installed",
            len(gaps),
            build=build,
            needs=needs,
        )
    installed = listing(_versions_of(product, versions) for product, versions in found.items())
    return say_plural(
        "{build} needs {needs}, but {installed} is installed",
        "{build} needs {needs}, but {installed} are installed",
        sum(map(len, found.values())),
        build=build,
        needs=needs,
        installed=installed,
    )


def _versions_of(product: str, versions: Iterable[str], most: int = 2) -> Message:
    return say("{product} {versions}", product=product, versions=listing(versions, most))


def _location_details(facts: Facts, gaps: list[_Gap]) -> Iterator[Message]:
    searched = facts.searched_for_cuda
    for gap in gaps:
        others = gap.folders if gap.is_installed else facts.cuda_folders.all
        for folder in dict.fromkeys([*searched, *others]):
            if versions := gap.versions_in(folder):
                found = _versions_of(gap.product, versions, 3)
                if folder in searched:
                    yield say("{found} is in {folder}.", found=found, folder=folder)
                else:
                    yield say("{found} is in {folder}, which Windows does not search.", found=found, folder=folder)


def _right_cudnn(facts: Facts, front: Library) -> Remedy:
    steps: list[Remedy] = [] if front.place.variable else [Advice(say("Delete {file}.", file=front.path))]
    right, unpack = _local_cudnn(facts, front.name)
    if unpack:
        steps.append(unpack)
    if not right:
        return InOrder((*steps, _download_cudnn(facts, front.name)))
    return InOrder((*steps, AddToPath((str(right),), str(front.path.parent) if front.place.variable else None)))


def _automatic_installs(facts: Facts, libraries: Sequence[str], *, searches_path: bool) -> list[Remedy]:
    """Return the installs that could provide these DLLs, best first."""
    build = facts.build
    ways: list[Remedy] = [InstallFromCondaForge(tuple(libraries))]
    if any(package.extras & build.cuda_extras for package in build.packages):
        ways.append(InstallCudaExtras())
    return [*ways, InstallNvidiaWheels(tuple(libraries))] if searches_path else ways


def _local_cudnn(facts: Facts, dll: str) -> tuple[Path | None, Unpack | None]:
    """Return the folder with the required cuDNN, and the step that unpacks it if it is still in a zip file."""
    if folder := facts.cuda_folders.with_cudnn(dll, facts.build.cudnn, facts.build.cuda):
        return folder, None
    home = facts.inventory.host.home(facts.inventory.variables)
    if not (found := downloaded_cudnn(home, dll, facts.build.cudnn, facts.build.cuda)):
        return None, None
    archive, inside = found
    folder = home / archive.stem  # people clear Downloads out
    return folder / inside, Unpack(str(archive), str(folder))


def _download_cudnn(facts: Facts, dll: str) -> Advice:
    build, major = facts.build, cudnn_major(dll)
    needed = say("cuDNN {major} for CUDA {cuda}", major=major, cuda=build.cuda)
    if build.cudnn and build.cudnn.startswith(f"{major}."):
        template = Sentence("cuDNN {floor} or a later {major} for CUDA {cuda}")
        needed = template(floor=build.cudnn, major=major, cuda=build.cuda)
    advice = Sentence(
        "Download the zip file of {cudnn} from {page} into your Downloads folder. Then have cudacanary fix this "
        "environment again: it unpacks the file and puts it on PATH."
    )
    return Advice(advice(cudnn=needed, page=cudnn_page(major)))


def _download_toolkit(version: str) -> Advice:
    advice = Sentence(
        "Download the CUDA Toolkit {version} for Windows from {page} and run it, which also puts it on PATH. Then "
        "open a new terminal."
    )
    return Advice(advice(version=version, page=toolkit_page(version)))
