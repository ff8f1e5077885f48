"""ONNX Runtime. Its import needs no CUDA: a session opens the provider, and uses the CPU if that fails."""

import re
from pathlib import Path

from cudacanary.binaries.binary import libraries_needed
from cudacanary.frameworks.cudnn import cudnn_bounds, replay_cudnn
from cudacanary.frameworks.extension import find_extension, linked_cuda
from cudacanary.frameworks.python import LinuxPython
from cudacanary.frameworks.recipe import Build, Python, Recipe, lacking
from cudacanary.inventory.environment.syspath import SiteFolder
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.catalog import component, component_of
from cudacanary.loaders.trace import Need
from cudacanary.model.finding import Step
from cudacanary.text import numbers_in

_MODULE = "onnxruntime_pybind11_state"
_OTHER_ACCELERATORS = {"directml": "DirectML", "openvino": "OpenVINO", "rocm": "ROCm", "qnn": "QNN"}


class OnnxRuntime(Recipe):
    name = "onnxruntime"
    label = "ONNX Runtime"
    distributions = re.compile("onnxruntime(-gpu|-training|-directml|-openvino|-rocm|-qnn)?")
    imported_requirements = frozenset({"numpy"})
    cuda_extras = frozenset({"cuda", "cudnn"})
    kernel_libraries = ("libonnxruntime_providers_cuda.", "onnxruntime_providers_cuda.")
    borrows_from = "torch"
    cpu_build_is_incidental = True

    def find(self, site: SiteFolder, inventory: Inventory) -> Build | None:
        packages, folder = inventory.packages, site.path / self.name
        if not (package := packages.providing(site.path, self.distributions)):
            return None
        module, wrong_python = find_extension(folder / "capi", _MODULE, inventory)
        package = (packages.owner(module) if module else None) or package
        # The provider outlives its package's other files when the CPU package is installed over them.
        provider, cuda = _provider(folder, "cuda", inventory), None
        claims = packages.claims(provider)
        if any(record.package is package for record in claims) or (not claims and inventory.disk.is_file(provider)):
            info = inventory.disk.text_of(folder / "capi/build_and_package_info.py")
            stated = re.search(r"""cuda_version = ['"](\d+\.\d+)""", info)
            cuda = stated[1] if stated else (linked_cuda(provider) or "").partition(".")[0] or None
        present = {
            "__init__.py": inventory.disk.exists(folder / "__init__.py"),
            f"capi/{_MODULE}": module or wrong_python,
            f"capi/{provider.name}": cuda or not any(record.package is package for record in claims),
        }
        accelerator = _OTHER_ACCELERATORS.get(package.name.rpartition("-")[2])
        lost = lacking(self.name, present)
        return Build(self, package.version, cuda, site, package, module, wrong_python, lost, accelerator)

    def replay(self, build: Build, process: Python, inventory: Inventory) -> None:
        module = process.import_extension(build.module) if build.module else None
        if not build.cuda:
            return
        shared, provider = (_provider(build.folder, name, inventory) for name in ("shared", "cuda"))
        if isinstance(process, LinuxPython):
            process.dlopen(shared, Step.GPU, caller=module, share=True)
        else:
            process.open_from(module, shared, Step.GPU)
        linked = [name for name in libraries_needed(provider) if component_of(name)]
        cudnn = [] if any("cudnn" in name for name in linked) else _cudnn_opened_later(build, process, inventory)
        out_of_reach = [name for name in (*linked, *cudnn) if not process.finds(name, None)]
        if out_of_reach and "def preload_dlls" in inventory.disk.text_of(build.folder / "__init__.py"):
            _preload_dlls(build, [*linked, *cudnn], process, inventory)
            process.trace.prelude = "onnxruntime.preload_dlls()" if any(map(process.has, out_of_reach)) else None
        loaded = process.open_from(module, provider, Step.GPU)
        for name in cudnn:
            process.open_from(loaded, name, Step.GPU, Need.LIKELY)
        replay_cudnn(process, inventory.disk, Step.GPU)


def _provider(folder: Path, name: str, inventory: Inventory) -> Path:
    stem = f"onnxruntime_providers_{name}"
    return folder / "capi" / (f"{stem}.dll" if inventory.host.windows else f"lib{stem}.so")


def _cudnn_opened_later(build: Build, process: Python, inventory: Inventory) -> list[str]:
    """Return the cuDNN that a release opens for its first convolution if it links none. Its extra gives the major."""
    bounds = cudnn_bounds(inventory.packages.dependencies(build.packages, build.cuda_extras), ">=", "~=", "==")
    majors = [numbers_in(bound)[0] for bound in bounds]
    return [f"cudnn64_{major}.dll" if process.windows else f"libcudnn.so.{major}" for major in majors[:1]]


def _preload_dlls(build: Build, names: list[str], process: Python, inventory: Inventory) -> None:
    """Load what `preload_dlls()` does: from NVIDIA's wheels beside it, or on Windows from torch's folder."""
    optional = (component(key).file_for(build.cuda, windows=process.windows) for key in ("nvrtc", "cufft"))
    for name in dict.fromkeys([*names, *filter(None, optional)]):
        library = component_of(name)
        in_wheels = library.wheel_folders(build.cuda, windows=process.windows) if library else []
        folders = [build.site.path / part for part in (*(["torch/lib"] if process.windows else []), *in_wheels)]
        # On Windows cuDNN looks for its parts only on PATH, so they are loaded too.
        with_parts = process.windows and name.startswith("cudnn")
        for folder in folders:
            present = inventory.disk.names_in(folder)
            files = [f for f in present if f.lower() == name.lower() or (with_parts and f.startswith("cudnn"))]
            loaded = [process.ctypes(folder / file, Need.OPTIONAL, Step.GPU) for file in files]
            if any(loaded):
                break


RECIPE = OnnxRuntime()
