"""PyTorch. Its import preloads NVIDIA's wheels on Linux, and every DLL of its own on Windows."""

import contextlib
import re
from fnmatch import filter as matching
from pathlib import Path

from msgspec import Struct

from cudacanary.binaries.binary import constants
from cudacanary.binaries.elf import ElfFile
from cudacanary.binaries.errors import BadBinary
from cudacanary.frameworks.cudnn import (
    FROM_OTHER_INSTALL,
    cudnn_bounds,
    is_from_another_install,
    replay_cudnn,
    require_cudnn,
)
from cudacanary.frameworks.extension import find_extension
from cudacanary.frameworks.offers import Offer
from cudacanary.frameworks.python import LinuxPython, WindowsPython
from cudacanary.frameworks.recipe import Build, Jit, Python, Recipe, lacking
from cudacanary.frameworks.torch import releases
from cudacanary.inventory.environment.syspath import SiteFolder
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.cuda_folders import dlls_in
from cudacanary.inventory.packages.conda import CondaPackage
from cudacanary.inventory.packages.versions import without_label
from cudacanary.inventory.packages.wheels import Wheel
from cudacanary.loaders.trace import Fault, FaultKind, Need, Place, Trace
from cudacanary.loaders.windows import Search
from cudacanary.messages import say
from cudacanary.model.finding import Step
from cudacanary.model.remedies import Release
from cudacanary.system.files.disk import Disk, real_path
from cudacanary.text import numbers_in

_FOLDER_AND_GLOB = re.compile(r"""["'](\w+)["']\s*[:,]\s*["'](lib[\w-]+\.so[^"']*)["']""")
_EAGER_BLOCK = re.compile(r"""["']([^"'\n]+)["'] not in _maps:(.*?)except Exception""", re.DOTALL)
_BUILD_SETTING = re.compile(rb"CUDNN_VERSION\0+(\d+\.\d+\.\d+)\0")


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


class PyTorch(Recipe):
    name = "torch"
    label = "PyTorch"
    distributions = re.compile("torch|pytorch")
    part_names = re.compile("libtorch")  # conda-forge's
    own_add_ons = releases.OWN_ADD_ONS
    libraries = re.compile(r"(lib)?(torch|c10)(_\w+)?\.(so|dll)")
    symbols = re.compile(r"3c10|2at\d|5torch|6caffe2|^(aoti_)?torch_|^THP")
    kernel_libraries = ("libtorch_cuda.", "libtorch_cuda_cu.", "torch_cuda.", "torch_cuda_cu.")
    imported_requirements = frozenset({"typing-extensions", "typing_extensions"})
    jit = Jit(
        packages=re.compile("(pytorch-)?triton"),
        module="torch._inductor.compile_fx",
        used_by=re.compile(r"(?m)^[^#\n]*\b(torch\.compile\b|triton\.jit\b|torch_compile\s*=\s*True)"),
    )
    extensions_built_by = re.compile(r"\bCUDAExtension\b|\bcpp_extension\b")

    def find(self, site: SiteFolder, inventory: Inventory) -> Build | None:
        folder = site.path / self.name
        package = inventory.packages.providing(site.path, self.distributions)
        is_editable = isinstance(package, Wheel) and not package.is_from_index
        if not inventory.disk.is_file(folder / "__init__.py") and (not package or is_editable):
            return None  # not there, or an editable install that lives elsewhere
        source = inventory.disk.text_of(folder / "version.py")
        facts = dict(re.findall(r"""(?m)^(\w+)\s*(?::[^=\n]+)?=\s*['"]([^'"\n]+)['"]""", source))
        module, wrong_python = find_extension(folder, "_C", inventory)
        present = {
            "__init__.py": inventory.disk.exists(folder / "__init__.py"),
            "version.py": "__version__" in facts,
            "_C": bool(module or wrong_python),
        }
        if not package and not any((present["version.py"], present["_C"])):
            return None  # some other package of that name
        libtorch = inventory.packages.conda.get("libtorch") if isinstance(package, CondaPackage) else None
        return Build(
            self,
            package.version if package else facts.get("__version__", "unknown"),
            facts.get("cuda"),
            site,
            package,
            module,
            wrong_python=wrong_python,
            lost_files=lacking("torch", present),
            parts=(libtorch,) if libtorch else (),
            accelerator="ROCm" if "hip" in facts else "XPU" if "xpu" in facts else None,
        )

    def replay(self, build: Build, process: Python, inventory: Inventory) -> None:
        self.replay_import(build, process, inventory)
        if not build.cuda:
            return
        core = replay_cudnn(process, inventory.disk)
        if process.variables.get("PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK") != "1":
            require_cudnn(process.trace, core, str(build), lambda found: _built_with_cudnn(build, found, inventory))
        _require_one_cublas(process.trace, inventory)
        linalg = build.folder / "lib/libtorch_cuda_linalg.so"
        if inventory.disk.exists(linalg) or inventory.packages.claims(linalg):
            process.open_from(None, linalg, Step.LATER)

    def replay_import(self, build: Build, process: Python, inventory: Inventory) -> None:
        if not isinstance(process, LinuxPython):
            replay_import(build, process, inventory)
            return
        everything_global = bool(process.variables.get("TORCH_USE_RTLD_GLOBAL"))
        if not everything_global:
            preload(build, process, inventory.disk)
        if build.module:
            process.dlopen(build.module, Step.IMPORT, share=everything_global)

    def variant_for(self, build: Build, architectures: list[int], driver_cuda: str | None) -> Release | None:
        return releases.variant_for(without_label(build.version), build.cuda, architectures, driver_cuda)

    def offers(self) -> list[Offer]:
        return list(releases.offers(self.index_for))

    def add_on_series(self, build: Build, add_on: str) -> str | None:
        return releases.add_on_series(build.version, add_on)

    def fixed_in(self, build: Build, library: str) -> str | None:
        release, plus, variant = build.version.partition("+")
        return f"2.4.1{plus}{variant}" if (release, library) == ("2.4.0", "libomp140.x86_64.dll") else None

    def index_for(self, version: str) -> str | None:
        variant = re.search(r"\+(cu\d+|cpu|xpu|rocm[\d.]+)$", version)
        channel = "nightly/" if ".dev" in version else ""
        return f"https://download.pytorch.org/whl/{channel}{variant[1]}" if variant else None


def _require_one_cublas(trace: Trace, inventory: Inventory) -> None:
    """Add a fault for a cuBLAS with another release's cuBLASLt, which imports cleanly and fails in a matmul."""
    cublas, lt = trace.loaded("libcublas.so"), trace.loaded("libcublasLt.so")
    if cublas and lt and is_from_another_install(lt, cublas, inventory.disk):
        evidence = FROM_OTHER_INSTALL(file=lt.path, product="cuBLAS", companion=cublas.path)
        trace.add_fault(Fault(FaultKind.INCOMPATIBLE, lt.name, evidence, Step.GPU, (lt, cublas), certain=False))


def _built_with_cudnn(build: Build, found: str, inventory: Inventory) -> str | None:
    header = inventory.disk.text_of(build.folder / "include/caffe2/core/macros.h")
    if stated := re.search(r'"CUDNN_VERSION", "(\d[\d.]+)"', header):
        return stated[1]
    # torch never requires an older cuDNN than it was built with, so skip the slow read if the requirement is met.
    floors = cudnn_bounds(inventory.packages.dependencies(build.packages), "==", ">=", "~=")
    floor = max(floors, key=numbers_in, default=None)
    if floor and numbers_in(found)[:2] >= numbers_in(floor)[:2]:
        return floor
    with (
        contextlib.suppress(OSError, BadBinary),
        contextlib.closing(ElfFile(build.folder / "lib/libtorch_cpu.so")) as file,
    ):
        return next(constants(file, _BUILD_SETTING), floor)
    return floor


RECIPE = PyTorch()
