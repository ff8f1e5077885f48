"""PyTorch. Its import preloads NVIDIA's wheels on Linux, and every DLL of its own on Windows."""

import contextlib
import re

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
from cudacanary.frameworks.python import LinuxPython
from cudacanary.frameworks.recipe import Build, Jit, Python, Recipe, lacking
from cudacanary.frameworks.torch import releases
from cudacanary.frameworks.torch.loading import preload, replay_import
from cudacanary.inventory.environment.syspath import SiteFolder
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.packages.conda import CondaPackage
from cudacanary.inventory.packages.versions import without_label
from cudacanary.inventory.packages.wheels import Wheel
from cudacanary.loaders.trace import Fault, FaultKind, Trace
from cudacanary.model.finding import Step
from cudacanary.model.remedies import Release
from cudacanary.text import numbers_in

_BUILD_SETTING = re.compile(rb"CUDNN_VERSION\0+(\d+\.\d+\.\d+)\0")


class PyTorch(Recipe):
    name = "torch"
    label = "PyTorch"
    distributions = re.compile("torch|pytorch")
    part_names = re.compile("libtorch")  # conda-forge's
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
