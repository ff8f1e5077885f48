"""The libraries that `import torch` opens before its extension module, on Linux and on Windows."""

import re
from fnmatch import filter as matching
from pathlib import Path

from msgspec import Struct

from cudacanary.frameworks.python import LinuxPython, WindowsPython
from cudacanary.frameworks.recipe import Build
from cudacanary.inventory.environment.syspath import SiteFolder
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.cuda_folders import dlls_in
from cudacanary.loaders.trace import Need, Place
from cudacanary.loaders.windows import Search
from cudacanary.messages import say
from cudacanary.model.finding import Step
from cudacanary.system.files.disk import Disk, real_path

_FOLDER_AND_GLOB = re.compile(r"""["'](\w+)["']\s*[:,]\s*["'](lib[\w-]+\.so[^"']*)["']""")
_EAGER_BLOCK = re.compile(r"""["']([^"'\n]+)["'] not in _maps:(.*?)except Exception""", re.DOTALL)


class _Plan(Struct, frozen=True):
    """The libraries that torch preloads on Linux. They change with most releases, so torch/__init__.py is parsed."""

    on_failure: list[tuple[str, str]]
    """Opened when libtorch_global_deps does not load by itself."""
    on_success: list[tuple[str, str]]
    condition: str
    """Text that must be in the path of a loaded library for `on_success` to apply."""
    skips_absent: bool


def preload(build: Build, process: LinuxPython, disk: Disk) -> None:
    source = disk.text_of(build.folder / "__init__.py")
    if "global_deps" not in source:
        return
    plan = _plan(source)
    global_deps = build.folder / "lib/libtorch_global_deps.so"

    def open_all(wanted: list[tuple[str, str]], skips_absent: bool) -> None:
        for folder, pattern in wanted:
            if found := _first_match(build, process.sites, folder, pattern, disk):
                if not process.dlopen(found[0], Step.IMPORT, need=Need.OPTIONAL, named_by=found[1]):
                    return
            elif not skips_absent:
                return

    if process.dlopen(global_deps, Step.IMPORT, need=Need.OPTIONAL, share=True):
        if any(plan.condition in str(real_path(library.path)) for library in process.trace.libraries):
            open_all(plan.on_success, plan.skips_absent)
    else:
        open_all(plan.on_failure, skips_absent=False)
        process.dlopen(global_deps, Step.IMPORT, share=True)


def replay_import(build: Build, process: WindowsPython, inventory: Inventory) -> None:
    """Load what `import torch` does on Windows: every DLL in torch/lib, with PATH as the fallback."""
    rule = say("{package}'s own search", package="torch")
    places = [Place(folder, rule) for folder in _dll_folders(build, process, inventory)]
    process.add_dll_directories(places)
    for name in ("vcruntime140.dll", "msvcp140.dll", "vcruntime140_1.dll"):
        process.ctypes(name, Need.OPTIONAL)
    for _, path in sorted(dlls_in(build.folder / "lib").items()):
        if process.lacks_a_dll(path, Search.SAFE):
            process.path[:0] = [place for place in places if place not in process.path]
            process.load(path, Step.IMPORT, Search.STANDARD)
        else:
            process.load(path, Step.IMPORT, Search.SAFE)
    if build.module:
        process.import_extension(build.module)


def _plan(source: str) -> _Plan:
    eager = _EAGER_BLOCK.search(source)
    block = eager[2] if eager else ""
    everything = _FOLDER_AND_GLOB.findall(source.replace(block, ""))
    chosen = _FOLDER_AND_GLOB.findall(block) or (everything if "_preload_cuda_deps(" in block else [])
    return _Plan(everything, chosen, eager[1] if eager else "", "required=False" in block)


def _first_match(
    build: Build, sites: list[SiteFolder], folder: str, pattern: str, disk: Disk
) -> tuple[Path, Place] | None:
    shared = f"nvidia/cu{build.cuda_major}"
    for site in sites:
        for parent in (site.path / name / "lib" for name in (f"nvidia/{folder}", shared, folder)):
            # Unsorted, like the glob that torch uses.
            if names := matching(disk.unsorted_names_in(parent), pattern):
                variable = "PYTHONPATH" if site.origin == "PYTHONPATH" else None
                rule = say("{framework}'s own preloading", framework="torch")
                return parent / names[0], Place(parent, rule, variable, str(site.path))
    return None


def _dll_folders(build: Build, process: WindowsPython, inventory: Inventory) -> list[Path]:
    environment, host, variables = inventory.environment, inventory.host, process.variables
    roots = (environment.prefix, environment.base_prefix, host.app_data(variables) / "Python")
    folders = [build.folder / "lib", *(root / "Library/bin" for root in roots), environment.prefix / "bin"]
    names = [name for folder in folders for name in dlls_in(folder)]
    programs = host.program_files(variables)
    if "nvtoolsext64_1.dll" not in names:
        folders.append(Path(variables.get("NVTOOLSEXT_PATH") or programs / "NVIDIA Corporation/NvToolsExt", "bin/x64"))
    if build.cuda and not any(name.startswith("cudart64") for name in names):
        usual = programs / f"NVIDIA GPU Computing Toolkit/CUDA/v{build.cuda}"
        folders.append(Path(variables.get(f"CUDA_PATH_V{build.cuda.replace('.', '_')}") or usual, "bin"))
    return [folder for folder in dict.fromkeys(folders) if inventory.disk.is_folder(folder)]
