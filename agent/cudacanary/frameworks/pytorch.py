"""PyTorch."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from cudacanary.frameworks.cudnn import is_from_another_install, replay_cudnn, replay_cudnn_windows, require_cudnn
from cudacanary.frameworks.extension import find_extension
from cudacanary.frameworks.pytorch_preloads import preload
from cudacanary.frameworks.recipe import Build, Recipe
from cudacanary.inventory.catalog import would_ship
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.syspath import SiteFolder
from cudacanary.inventory.wheels import Wheel
from cudacanary.loaders.glibc import GlibcProcess
from cudacanary.loaders.trace import Fault, FaultKind, Trace
from cudacanary.report import Step
from cudacanary.system.footprint import text_of
from cudacanary.text import numbers_in

if TYPE_CHECKING:
    from cudacanary.frameworks.windows_python import WindowsPython

_BUILD_SETTING = re.compile(rb"CUDNN_VERSION\0+(\d+\.\d+\.\d+)\0")


class PyTorch(Recipe):
    name = "torch"
    label = "PyTorch"
    distributions: tuple[str, ...] = ("torch",)
    imported_requirements = frozenset({"typing-extensions", "typing_extensions"})

    def find(self, site: SiteFolder, inventory: Inventory) -> Build | None:
        folder = site.path / self.name
        package = inventory.packages.providing(site.path, *self.distributions)
        if not os.path.isfile(folder / "__init__.py") and (
            not package or (isinstance(package, Wheel) and not package.is_from_index)
        ):
            return None  # not there, or an editable install that lives elsewhere
        source = inventory.footprint.text_of(folder / "version.py")
        facts = dict(re.findall(r"""(?m)^(\w+)\s*(?::[^=\n]+)?=\s*['"]([^'"\n]+)['"]""", source))
        module, misfit = find_extension(folder, "_C", inventory)
        present = {
            "__init__.py": inventory.footprint.note(folder / "__init__.py"),
            "version.py": "__version__" in facts,
            "_C": bool(module or misfit),
        }
        if not package and not any((present["version.py"], present["_C"])):
            return None  # some other package of that name
        return Build(
            self,
            package.version if package else facts.get("__version__", "unknown"),
            facts.get("cuda"),
            site,
            package,
            module,
            misfit=misfit,
            lost_files=tuple(f"torch/{name}" for name, there in present.items() if not there),
            accelerator="ROCm" if "hip" in facts else "XPU" if "xpu" in facts else None,
        )

    def replay_linux(self, build: Build, process: GlibcProcess, sites: list[SiteFolder], inventory: Inventory) -> None:
        everything_global = bool(process.variables.get("TORCH_USE_RTLD_GLOBAL"))
        if not everything_global:
            preload(build, process, sites, inventory.footprint)
        if build.module:
            process.dlopen(build.module, Step.IMPORT, share=everything_global)
        if not build.cuda:
            return
        core = replay_cudnn(process)
        if process.variables.get("PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK") != "1":
            require_cudnn(process.trace, core, str(build), lambda found: _built_with_cudnn(build, found, inventory))
        _require_one_cublas(process.trace)
        linalg = build.folder / "lib/libtorch_cuda_linalg.so"
        if os.path.lexists(linalg) or inventory.packages.claims(linalg):
            process.dlopen(linalg, Step.LATER)

    def replay_windows(self, build: Build, process: "WindowsPython", inventory: Inventory) -> None:
        from cudacanary.frameworks.pytorch_windows import replay_import

        replay_import(build, process, inventory)
        if build.cuda:
            core = replay_cudnn_windows(process)
            require_cudnn(process.trace, core, str(build), lambda _: _cudnn_in_header(build))

    def mended_in(self, build: Build, library: str) -> str | None:
        release, plus, variant = build.version.partition("+")
        return f"2.4.1{plus}{variant}" if (release, library) == ("2.4.0", "libomp140.x86_64.dll") else None

    def index_for(self, version: str) -> str | None:
        variant = re.search(r"\+(cu\d+|cpu|xpu|rocm[\d.]+)$", version)
        return f"https://download.pytorch.org/whl/{variant[1]}" if variant else None


def _require_one_cublas(trace: Trace) -> None:
    """cuBLAS with another release's cuBLASLt imports cleanly and fails in a matmul."""
    cublas, lt = trace.loaded("libcublas.so"), trace.loaded("libcublasLt.so")
    if cublas and lt and is_from_another_install(lt, cublas):
        evidence = f"{lt.path} belongs to another cuBLAS than {cublas.path}"
        trace.add_fault(Fault(FaultKind.INCOMPATIBLE, lt.name, evidence, Step.GPU, (lt, cublas), certain=False))


def _cudnn_in_header(build: Build) -> str | None:
    match = re.search(r'"CUDNN_VERSION", "(\d[\d.]+)"', text_of(build.folder / "include/caffe2/core/macros.h"))
    return match[1] if match else None


def _built_with_cudnn(build: Build, found: str, inventory: Inventory) -> str | None:
    if stated := _cudnn_in_header(build):
        return stated
    # Its requirement is never below what it was built with, so one that is met spares a long read.
    dependencies = inventory.packages.dependencies(build.package).values() if build.package else ()
    requirements = (d.requirement for d in dependencies if would_ship(d.requirement.name, "libcudnn.so"))
    floors = (s.version for r in requirements for s in r.versions if s.operator in ("==", ">=", "~="))
    floor = max(floors, key=numbers_in, default=None)
    if floor and numbers_in(found)[:2] >= numbers_in(floor)[:2]:
        return floor
    return _search(build.folder / "lib/libtorch_cpu.so", _BUILD_SETTING) or floor


def _search(path: Path, pattern: re.Pattern[bytes]) -> str | None:
    try:
        with path.open("rb") as file:
            overlap = b""
            while block := file.read(4 << 20):
                if match := pattern.search(overlap + block):
                    return match[1].decode()
                overlap = block[-64:]
    except OSError:
        pass
    return None
