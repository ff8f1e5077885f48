"""TensorFlow. Up to 1.13 it links CUDA's libraries; later releases open them by name."""

import re
from pathlib import Path
from typing import Any

from cudacanary.binaries.binary import libraries_needed
from cudacanary.frameworks.cudnn import replay_cudnn, require_cudnn
from cudacanary.frameworks.extension import find_extension, linked_cuda
from cudacanary.frameworks.offers import Offer
from cudacanary.frameworks.recipe import Build, Python, Recipe, lacking
from cudacanary.inventory.environment.syspath import SiteFolder
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.catalog import cuda_from_suffix
from cudacanary.inventory.packages import Package
from cudacanary.inventory.packages.wheels import Wheel
from cudacanary.messages import Message, Sentence, say
from cudacanary.model.finding import Step
from cudacanary.model.remedies import Advice, Release, Remedy, SwitchRelease
from cudacanary.system.files.resources import read_table
from cudacanary.text import dotted, numbers_in

_RELEASES = Path(__file__).with_name("releases.toml")
_MODULE = "_pywrap_tensorflow_internal"
# Depending on the release, build_info.py holds assignments, a dict or a list of pairs.
_BUILD_INFO_ENTRY = re.compile(r"""(\w+)['"]?\s*[=:,]\s*(?:'([^']*)'|(True|False)\b)""")
_CUDA_CONFIGS = ("third_party/gpus/cuda/cuda_config.h", "external/local_config_cuda/cuda/cuda/cuda_config.h")
# TensorFlow lists no GPU unless all of these load. The values are the macro names that may give each one's version.
_GPU_LIBRARIES = {
    "cudart": ("CUDART", "CUDA"),
    "cublas": ("CUBLAS", "CUDA_LIB"),
    "cufft": ("CUFFT", "CUDA_LIB"),
    "curand": ("CURAND", "CUDA_LIB"),
    "cusolver": ("CUSOLVER", "CUDA_LIB"),
    "cusparse": ("CUSPARSE", "CUDA_LIB"),
    "cudnn": ("CUDNN",),
}
_LAST_WITH_CURAND, _LAST_ON_WINDOWS = (2, 11), (2, 10)


class TensorFlow(Recipe):
    name = "tensorflow"
    label = "TensorFlow"
    distributions = re.compile("tensorflow(-gpu|-intel|-cpu|-base)?|tf-nightly(-gpu|-cpu)?")
    imported_requirements = frozenset(
        {"numpy", "protobuf", "six", "absl-py", "flatbuffers", "gast", "ml-dtypes", "opt-einsum", "termcolor"}
        | {"typing-extensions", "wrapt"}
    )
    cuda_extras = frozenset({"and-cuda"})
    has_left_windows = True
    libraries = re.compile(rf"libtensorflow_(framework|cc)\.so[.\d]*|{_MODULE}\.(so|pyd)")
    symbols = re.compile(r"10tensorflow|3tsl|4absl|3xla|15stream_executor|^TFE?_")
    kernel_libraries = ("libtensorflow_cc.", _MODULE)
    serves_cpu_users = True

    def find(self, site: SiteFolder, inventory: Inventory) -> Build | None:
        core = _core(site, inventory)
        package = inventory.packages.providing(site.path, self.distributions)
        if not package and not inventory.disk.is_folder(core / "python"):
            return None
        module, wrong_python = find_extension(core / "python", _MODULE, inventory)
        if not module and not wrong_python:  # 1.0 called it by its wrapper's name
            module, wrong_python = find_extension(core / "python", "_pywrap_tensorflow", inventory)
        if not package and not module:
            return None
        # All of TensorFlow's distributions unpack into one folder, and the last one installed is the one that runs.
        package = (inventory.packages.owner(module) if module else None) or package
        version = package.version if package else "unknown"
        release, tested = numbers_in(version)[:2], _tested_with(version, inventory)
        cuda = _cuda(core, module, package, tested, inventory)
        has_source = inventory.disk.exists(site.path / self.name / "__init__.py")
        return Build(
            self,
            version,
            cuda,
            site,
            package,
            module,
            wrong_python,
            lacking("tensorflow", {"__init__.py": has_source, _MODULE: module or wrong_python}),
            cudnn=_cudnn(core, tested.get("cudnn") if isinstance(package, Wheel) else None, inventory),
            needs_avx=isinstance(package, Wheel) and package.is_from_index and release >= (1, 6),
            compiles_with_xla=release >= (2, 11),  # Keras' optimizers do from then on
        )

    def replay(self, build: Build, process: Python, inventory: Inventory) -> None:
        core = _core(build.site, inventory)
        if process.windows:
            _replay_self_check(core, process, inventory)
        if build.module:
            process.import_extension(build.module)
        if not build.cuda:
            return
        # Up to 1.13 it links CUDA's libraries. Later ones open them by name, and do without a GPU if one fails.
        if not any("cublas" in lookup.name for lookup in process.trace.lookups):
            versions = _stated_versions(core, inventory)
            caller = process.trace.loaded("libtensorflow_framework") or process.trace.loaded(_MODULE)
            for library, keys in _GPU_LIBRARIES.items():
                suffix = next(filter(None, map(versions.get, keys)), None)
                if suffix and (library != "curand" or numbers_in(build.version)[:2] <= _LAST_WITH_CURAND):
                    name = f"{library}{suffix}.dll" if process.windows else f"lib{library}.so.{suffix}"
                    process.open_from(caller, name, Step.GPU)
        require_cudnn(process.trace, replay_cudnn(process, inventory.disk, Step.GPU), str(build), lambda _: build.cudnn)

    def without_cuda(self, build: Build, inventory: Inventory) -> tuple[Message, Remedy] | None:
        if not inventory.host.windows or numbers_in(build.version)[:2] <= _LAST_ON_WINDOWS:
            return None
        why = say("{build} cannot use the GPU: TensorFlow dropped CUDA on native Windows after 2.10", build=build)
        if not (releases := self.releases(build, inventory)):
            advice = say("Use WSL2, or TensorFlow 2.10 in a new environment with Python 3.10, CUDA 11.2 and cuDNN 8.1.")
            return why, Advice(advice)
        last = releases[0]
        template = Sentence("Use WSL2, or install {name} {version}, which needs CUDA {cuda} and cuDNN {cudnn}.")
        advice = template(name=last.distribution, version=last.version, cuda=last.cuda, cudnn=last.cudnn)
        return why, SwitchRelease(last, advice)

    def releases(self, build: Build, inventory: Inventory) -> list[Release]:
        numpy = inventory.packages.wheels.get("numpy")
        constraints = (("numpy", "<2"),) if numpy and numbers_in(numpy.version) >= (2,) else ()
        keeps_name = build.package is not None and build.package.name == "tensorflow-gpu"
        releases = []
        for row in read_table(_RELEASES)[inventory.host.system]:
            if version := row.get("wheels", {}).get(inventory.environment.tag):
                name = "tensorflow-gpu" if keeps_name or numbers_in(version) < (2, 1) else "tensorflow"
                releases.append(Release(name, version, row["cuda"], row["cudnn"], constraints, row["oldest_gpu"]))
        return releases

    def offers(self) -> list[Offer]:
        on_windows = (
            Offer(
                distribution="tensorflow-gpu" if numbers_in(version) < (2, 1) else "tensorflow",
                version=version,
                cuda=row["cuda"],
                cudnn=row["cudnn"],
                python=f"{pythons[0]}-{pythons[-1]}",
                systems=("windows",),
                oldest_gpu=row["oldest_gpu"],
                constraints=("numpy<2", "protobuf<3.21"),
                needs_toolkit=True,
            )
            for row in read_table(_RELEASES)["windows"]
            for version, pythons in _pythons_by_release(row["wheels"]).items()
        )
        return [*super().offers(), *on_windows]


def _pythons_by_release(wheels: dict[str, str]) -> dict[str, list[str]]:
    newest_first = sorted(set(wheels.values()), key=numbers_in, reverse=True)
    return {version: [python for python in wheels if wheels[python] == version] for version in newest_first}


def _core(site: SiteFolder, inventory: Inventory) -> Path:
    """Return the folder with TensorFlow's code, which from 1.15 to 2.1 is the separate tensorflow_core."""
    moved = site.path / "tensorflow_core"
    return moved if inventory.disk.is_file(moved / "__init__.py") else site.path / "tensorflow"


def _replay_self_check(core: Path, process: Python, inventory: Inventory) -> None:
    facts, self_check = _build_info(core, inventory), inventory.disk.text_of(core / "python/platform/self_check.py")
    for key in ("msvcp_dll_name", "msvcp_dll_names", "nvcuda_dll_name", "cudart_dll_name", "cudnn_dll_name"):
        if "WinDLL" in self_check and f'"{key}"' in self_check:
            for name in filter(None, facts.get(key, "").split(",")):
                process.ctypes(name)


def _build_info(core: Path, inventory: Inventory) -> dict[str, str]:
    source = inventory.disk.text_of(core / "python/platform/build_info.py")
    return {key: text or flag for key, text, flag in _BUILD_INFO_ENTRY.findall(source)}


def _stated_versions(core: Path, inventory: Inventory) -> dict[str, str]:
    header = next(filter(None, (inventory.disk.text_of(core / "include" / name) for name in _CUDA_CONFIGS)), "")
    return dict(re.findall(r'#define TF_(\w+)_VERSION "([\w.]+)"', header))


def _tested_with(version: str, inventory: Inventory) -> dict[str, Any]:
    rows = read_table(_RELEASES)[inventory.host.system]
    return next((row for row in rows if numbers_in(row["release"]) == numbers_in(version)[:2]), {})


def _cudnn(core: Path, tested: str | None, inventory: Inventory) -> str | None:
    header = inventory.disk.text_of(core / "include/third_party/gpus/cudnn/include/cudnn_version.h")
    if len(stated := re.findall(r"#define CUDNN_M(?:AJOR|INOR) (\d+)", header)) == 2:
        return ".".join(stated)
    major = _stated_versions(core, inventory).get("CUDNN", "").removeprefix("64_")
    return tested if not major or (tested or "").partition(".")[0] == major else major


def _cuda(
    core: Path, module: Path | None, package: Package | None, tested: dict[str, Any], inventory: Inventory
) -> str | None:
    facts = _build_info(core, inventory)
    if facts.get("is_cuda_build") == "False":
        return None
    in_header = _stated_versions(core, inventory).get("CUDA") if facts else None
    if stated := in_header or facts.get("cuda_version_number") or facts.get("cuda_version"):
        return cuda_from_suffix(stated[3:]) if stated.startswith("64_") else dotted(numbers_in(stated)[:2])
    if (linked := linked_cuda(module)) or (not facts and module and libraries_needed(module)):
        return linked
    is_gpu_build = package and (facts.get("is_cuda_build") or package.name == "tensorflow-gpu")
    return tested.get("cuda") if is_gpu_build else None


RECIPE = TensorFlow()
