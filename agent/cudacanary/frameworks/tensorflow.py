"""TensorFlow."""

import contextlib
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cudacanary.binaries.errors import BadBinary
from cudacanary.frameworks.cudnn import replay_cudnn_windows, require_cudnn
from cudacanary.frameworks.extension import find_extension
from cudacanary.frameworks.recipe import Build, Recipe, Release
from cudacanary.inventory.cuda_folders import cuda_from_suffix
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.package import Package
from cudacanary.inventory.syspath import SiteFolder
from cudacanary.report import Step
from cudacanary.system.footprint import text_of
from cudacanary.system.resources import table
from cudacanary.text import numbers_in

if TYPE_CHECKING:
    from cudacanary.frameworks.windows_python import WindowsPython

_MODULE = "_pywrap_tensorflow_internal"
# build_info.py has been assignments, a dict and a list of pairs.
_FACT = re.compile(r"""(\w+)['"]?\s*[=:,]\s*(?:'([^']*)'|(True|False)\b)""")
_CUDA_CONFIG = "include/external/local_config_cuda/cuda/cuda/cuda_config.h"
# It lists no GPU unless all of these load. Each has the names under which releases have stated its version.
_GPU_LIBRARIES = {
    "cudart": ("CUDART", "CUDA"),
    "cublas": ("CUBLAS", "CUDA_LIB"),
    "cufft": ("CUFFT", "CUDA_LIB"),
    "curand": ("CURAND", "CUDA_LIB"),
    "cusolver": ("CUSOLVER", "CUDA_LIB"),
    "cusparse": ("CUSPARSE", "CUDA_LIB"),
    "cudnn": ("CUDNN",),
}


class TensorFlow(Recipe):
    name = "tensorflow"
    label = "TensorFlow"
    distributions = ("tensorflow-gpu", "tensorflow-intel", "tensorflow-cpu", "tensorflow", "tf-nightly")
    imported_requirements = frozenset({"numpy", "protobuf", "six"})
    systems = ("windows",)

    def find(self, site: SiteFolder, inventory: Inventory) -> Build | None:
        core = _core(site)
        package = inventory.packages.providing(site.path, *self.distributions)
        if not package and not os.path.isdir(core / "python"):
            return None
        module, misfit = find_extension(core / "python", _MODULE, inventory)
        if not module and not misfit:  # 1.0 called it by its wrapper's name
            module, misfit = find_extension(core / "python", "_pywrap_tensorflow", inventory)
        if not package and not module:
            return None
        # Its distributions all unpack into one folder, and the last one in is the one that runs.
        package = (inventory.packages.owner(module) if module else None) or package
        version = package.version if package else "unknown"
        cuda = _cuda(core, module, package, inventory)
        present = {
            "__init__.py": inventory.footprint.note(site.path / self.name / "__init__.py"),
            _MODULE: module or misfit,
        }
        dropped = not cuda and numbers_in(version)[:2] > (2, 10)
        return Build(
            self,
            version,
            cuda,
            site,
            package,
            module,
            misfit,
            lost_files=tuple(f"tensorflow/{name}" for name, there in present.items() if not there),
            cudnn=_tested_with(version).get("cudnn"),
            no_cuda_because="TensorFlow dropped CUDA on native Windows after 2.10" if dropped else None,
        )

    def replay_windows(self, build: Build, process: "WindowsPython", inventory: Inventory) -> None:
        core = _core(build.site)
        facts, self_check = _facts(core, inventory), text_of(core / "python/platform/self_check.py")
        for key in ("msvcp_dll_name", "msvcp_dll_names", "nvcuda_dll_name", "cudart_dll_name", "cudnn_dll_name"):
            if "WinDLL" in self_check and f'"{key}"' in self_check:
                for name in filter(None, facts.get(key, "").split(",")):
                    process.ctypes(name)
        if build.module:
            process.import_extension(build.module)
        if not build.cuda:
            return
        # Up to 1.14 the module imports CUDA's DLLs. Later ones open them by name, and do without a GPU if they fail.
        if not any(lookup.name.startswith("cublas") for lookup in process.trace.lookups):
            suffixes = dict(re.findall(r'#define TF_(\w+)_VERSION "(\w+)"', text_of(core / _CUDA_CONFIG)))
            caller = process.trace.loaded(_MODULE)
            for library, keys in _GPU_LIBRARIES.items():
                if suffix := next(filter(None, map(suffixes.get, keys)), None):
                    process.load(f"{library}{suffix}.dll", Step.GPU, caller=caller)
        require_cudnn(process.trace, replay_cudnn_windows(process), str(build), lambda _: build.cudnn)

    def releases(self, build: Build, inventory: Inventory) -> list[Release]:
        numpy = inventory.packages.wheels.get("numpy")
        constraints = ("numpy<2",) if numpy and numbers_in(numpy.version) >= (2,) else ()
        keeps_name = build.package is not None and build.package.name == "tensorflow-gpu"
        return [
            Release(
                "tensorflow-gpu" if keeps_name or numbers_in(version) < (2, 1) else "tensorflow",
                version,
                row["cuda"],
                row["cudnn"],
                constraints,
            )
            for row in table("tensorflow.toml")["windows"]
            if (version := row["wheels"].get(inventory.environment.tag))
        ]


def _core(site: SiteFolder) -> Path:
    """1.15 to 2.1 keep everything in a second package."""
    moved = site.path / "tensorflow_core"
    return moved if os.path.isfile(moved / "__init__.py") else site.path / "tensorflow"


def _facts(core: Path, inventory: Inventory) -> dict[str, str]:
    source = inventory.footprint.text_of(core / "python/platform/build_info.py")
    return {key: text or flag for key, text, flag in _FACT.findall(source)}


def _tested_with(version: str) -> dict[str, Any]:
    rows = table("tensorflow.toml")["windows"]
    return next((row for row in rows if numbers_in(row["release"]) == numbers_in(version)[:2]), {})


def _cuda(core: Path, module: Path | None, package: Package | None, inventory: Inventory) -> str | None:
    from cudacanary.binaries.pe import PeFile

    facts = _facts(core, inventory)
    if facts.get("is_cuda_build") == "False":
        return None
    if stated := facts.get("cuda_version_number") or facts.get("cuda_version"):
        return cuda_from_suffix(stated[3:]) if stated.startswith("64_") else stated
    with contextlib.suppress(OSError, BadBinary), contextlib.closing(PeFile(module or core)) as file:
        suffix = re.search(r"cublas64_(\d+)", " ".join(file.imports))
        if suffix or not facts:
            return cuda_from_suffix(suffix[1]) if suffix else None
    is_gpu_build = package and (facts.get("is_cuda_build") or package.name == "tensorflow-gpu")
    return _tested_with(package.version).get("cuda") if package and is_gpu_build else None
