"""CuPy. Up to 12 it links CUDA's libraries, 13 imports them on first use, and later ones ask cuda-pathfinder."""

import re
from collections.abc import Iterator
from pathlib import Path

from cudacanary.binaries.binary import libraries_needed
from cudacanary.frameworks.extension import find_extension, linked_cuda
from cudacanary.frameworks.python import LinuxPython
from cudacanary.frameworks.recipe import Build, Python, Recipe, lacking
from cudacanary.inventory.environment.syspath import SiteFolder
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.catalog import Component, component, component_of
from cudacanary.inventory.packages.wheels import Wheel
from cudacanary.loaders.trace import Fault, FaultKind, Need, Place
from cudacanary.messages import Sentence, say
from cudacanary.model.finding import Step
from cudacanary.text import numbers_in

# Every kernel goes through NVRTC, and a matmul through cuBLAS. Each of the others serves one part of CuPy.
_ALWAYS_USED, _SOMETIMES_USED = ("nvrtc", "cublas"), ("curand", "cufft", "cusparse", "cusolver")


class CuPy(Recipe):
    name = "cupy"
    label = "CuPy"
    distributions = re.compile(r"cupy(-cuda\w+|-rocm[\w-]+|-core)?")
    imported_requirements = frozenset({"numpy", "fastrlock", "cuda-pathfinder", "cuda-bindings"})
    cuda_extras = frozenset({"ctk"})
    toolkit_variable = "CUDA_PATH"
    borrows_from = "torch"

    def find(self, site: SiteFolder, inventory: Inventory) -> Build | None:
        folder = site.path / self.name
        package = inventory.packages.providing(site.path, self.distributions)
        has_source = inventory.disk.is_file(folder / "__init__.py")
        if not package or (not has_source and isinstance(package, Wheel) and not package.is_from_index):
            return None
        core = folder / ("_core" if inventory.disk.is_folder(folder / "_core") else "core")
        module, wrong_python = find_extension(core, "core", inventory)
        package = (inventory.packages.owner(module) if module else None) or package
        stated = re.search(r'"cuda":\s*"(\d+(?:\.\d+)?)', inventory.disk.text_of(folder / ".data/_wheel.json"))
        named = re.search(r"cuda(\d+)(?:x|(\d))$", package.name)
        cuda = stated[1] if stated else ".".join(filter(None, named.groups())) if named else None
        cuda = cuda or linked_cuda(_module(site, "cublas", inventory))
        lost = lacking("cupy", {"__init__.py": has_source, "_core/core": module or wrong_python})
        accelerator = "ROCm" if "rocm" in package.name else None
        return Build(self, package.version, cuda, site, package, module, wrong_python, lost, accelerator)

    def replay(self, build: Build, process: Python, inventory: Inventory) -> None:
        disk, folder = inventory.disk, build.folder
        source = disk.text_of(folder / "_environment.py")
        uses_pathfinder = "pathfinder" in source or "pathfinder" in disk.text_of(folder / "cuda/__init__.py")
        if not isinstance(process, LinuxPython) and "add_dll_directory" in source:
            rule = say("{package}'s own search", package="CuPy")
            process.add_dll_directories(Place(each, rule) for each in _dll_folders(build, process, inventory))
        runtime, _ = find_extension(build.site.path / "cupy_backends/cuda/api", "runtime", inventory)
        for path in filter(None, (runtime, build.module)):
            process.import_extension(path)
        if not build.cuda:
            return
        at_import = numbers_in(build.version) < (13,)
        for key in (*_ALWAYS_USED, *_SOMETIMES_USED):
            step, need = (Step.GPU, Need.REQUIRED) if key in _ALWAYS_USED else (Step.LATER, Need.LIKELY)
            if at_import and key != "cufft":
                step, need = Step.IMPORT, Need.REQUIRED
            module = _module(build.site, key, inventory)
            links_it = module and component(key) in map(component_of, libraries_needed(module))
            if uses_pathfinder:
                _pathfinder(build, component(key), process, inventory, step, Need.OPTIONAL if links_it else need)
            elif not links_it and (name := component(key).file_for(build.cuda, windows=process.windows)):
                process.ctypes(name, need, step)
            if module and links_it:
                process.import_extension(module, step, need)
        _replay_nvrtc(process, inventory)


def _replay_nvrtc(process: Python, inventory: Inventory) -> None:
    """Load NVRTC's built-in headers, as its first compilation does. Only its package's record gives their name."""
    nvrtc = process.trace.loaded("libnvrtc.", "nvrtc64")
    if not nvrtc or not (owner := inventory.packages.owner(nvrtc.path)):
        return
    paths = (record.path for record in owner.binaries)
    if builtins := next((path for path in paths if "nvrtc-builtins" in path.name and ".alt" not in path.name), None):
        process.open_from(nvrtc, builtins, Step.GPU)


def _module(site: SiteFolder, key: str, inventory: Inventory) -> Path | None:
    folders = (site.path / "cupy_backends/cuda/libs", site.path / "cupy/cuda")
    return next(filter(None, (find_extension(folder, key, inventory)[0] for folder in folders)), None)


def _dll_folders(build: Build, process: Python, inventory: Inventory) -> list[Path]:
    host, variables = inventory.host, process.variables
    roots = [root for root in host.folders(variables, "CUDA_PATH") if inventory.disk.exists(root)]
    roots += [each.parent for each in host.folders(variables, "PATH") if inventory.disk.is_file(each / "nvcc.exe")]
    return [root / part for root in roots[:1] for part in ("", "bin", "bin/x64")] + [build.folder / ".data/lib"]


def _pathfinder(
    build: Build, library: Component, process: Python, inventory: Inventory, step: Step, need: Need
) -> None:
    """Load a library as cuda-pathfinder does: the newest CUDA's copy at each place, whatever CuPy was built for."""
    if not (wanted := library.file_for(build.cuda, windows=process.windows)):
        return
    oldest = min(12, *numbers_in(build.cuda or "")[:1])
    majors = [major for major in sorted(library.names, reverse=True) if int(major) >= oldest]
    names = list(dict.fromkeys(filter(None, (library.file_for(major, windows=process.windows) for major in majors))))
    if library.key == "cusparse":
        _pathfinder(build, component("nvjitlink"), process, inventory, step, Need.OPTIONAL)
    choice = next(_candidates(library, names, process, inventory), wanted)
    if isinstance(choice, Path):
        loaded = process.ctypes(choice, need, step)
    else:
        loaded = process.open_from(None, choice, step, need)
    if loaded and loaded.name != wanted and library.key in _ALWAYS_USED:
        template = Sentence("{build} is built for CUDA {cuda} and expects {wanted}, but finds {file} first")
        evidence = template(build=build, cuda=build.cuda, wanted=wanted, file=loaded.path)
        process.trace.add_fault(Fault(FaultKind.OTHER_CUDA, loaded.name, evidence, step, (loaded,), certain=False))


def _candidates(library: Component, names: list[str], process: Python, inventory: Inventory) -> Iterator[str | Path]:
    host, variables = inventory.host, process.variables
    parts = ("Library/bin", "Library/bin/x64", "bin", "bin/x64") if host.windows else ("lib64", "lib")

    def inside(folders: list[Path]) -> Iterator[Path]:
        listed = ((folder, inventory.disk.names_in(folder)) for folder in folders)
        return (folder / name for folder, present in listed for name in names if name in present)

    yield from filter(process.has, names)
    in_wheels = library.wheel_folders(max(library.names, key=int), windows=host.windows)
    yield from inside([site.path / part for part in in_wheels for site in process.sites])
    yield from inside([root / part for root in host.folders(variables, "CONDA_PREFIX") for part in parts])
    yield from (name for name in names if process.finds(name, None))
    roots = host.folders(variables, "CUDA_PATH") or host.folders(variables, "CUDA_HOME")
    yield from inside([root / part for root in roots for part in parts])


RECIPE = CuPy()
