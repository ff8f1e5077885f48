"""What `import torch` loads on Windows: every DLL in torch/lib, with PATH as the second resort."""

from pathlib import Path

from cudacanary.frameworks.recipe import Build
from cudacanary.frameworks.windows_python import WindowsPython
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.cuda_folders import dlls_in
from cudacanary.loaders.trace import Need, Place
from cudacanary.loaders.windows import Search
from cudacanary.model.finding import Step
from cudacanary.sentences import loading as say


def replay_import(build: Build, process: WindowsPython, inventory: Inventory) -> None:
    places = [Place(folder, say.OWN_SEARCH(package="torch")) for folder in _dll_folders(build, process, inventory)]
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
