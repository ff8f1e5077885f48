"""JAX. Its GPU support is a plugin in two distributions, or before 0.4.30 a part of jaxlib."""

import re
from pathlib import Path

from cudacanary.frameworks.cudnn import cudnn_bounds, replay_cudnn, require_cudnn
from cudacanary.frameworks.extension import find_extension, linked_cuda
from cudacanary.frameworks.recipe import Build, Pairing, Python, Recipe, lacking
from cudacanary.inventory.environment.syspath import SiteFolder
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.catalog import component
from cudacanary.inventory.packages import Package
from cudacanary.inventory.packages.versions import without_label
from cudacanary.inventory.packages.wheels import Wheel
from cudacanary.loaders.trace import Library, Need
from cudacanary.messages import Sentence
from cudacanary.model.culprits import Ecosystem
from cudacanary.model.finding import Step
from cudacanary.text import numbers_in

_PRELOAD = re.compile(r"""(?m)^\s*_load\("(\w+)", \[(.*)]\)""")
# At start-up JAX asks each of these for its version, and falls back to the CPU if one does not answer.
_CHECKED_AT_START = ("cudart", "cufft", "cupti", "cublas", "cusparse")


class Jax(Recipe):
    name = "jax"
    label = "JAX"
    distributions = re.compile("jax")
    part_names = re.compile(r"jaxlib|jax-cuda\d+-(plugin|pjrt)")
    imported_requirements = frozenset({"jaxlib", "numpy", "ml-dtypes", "opt-einsum"})
    cuda_extras = frozenset({"with-cuda", "cuda{}-pip"})
    platform_variable = "JAX_PLATFORMS"
    kernel_libraries = ("xla_cuda_plugin.",)
    systems = ("linux",)
    has_left_windows = True

    def find(self, site: SiteFolder, inventory: Inventory) -> Build | None:
        packages = inventory.packages
        package = packages.providing(site.path, self.distributions)
        present = {"__init__.py": inventory.disk.is_file(site.path / "jax/__init__.py")}
        if not package or (not present["__init__.py"] and isinstance(package, Wheel) and not package.is_from_index):
            return None
        cuda = _cuda(inventory)
        names = ["jaxlib", *(f"jax-cuda{numbers_in(cuda)[0]}-{part}" for part in ("plugin", "pjrt") if cuda)]
        parts = [packages.manager_of(packages.wheels[name]) for name in names if name in packages.wheels]
        jaxlib = _folder(inventory, "jaxlib") or site.path / "jaxlib"
        found = (find_extension(jaxlib, name, inventory) for name in ("_jax", "xla_extension"))
        module, wrong_python = next((pair for pair in found if any(pair)), (None, None))
        return Build(
            self,
            package.version,
            cuda,
            site,
            package,
            module,
            wrong_python,
            lacking("jax", present),
            accelerator="ROCm" if any(name.startswith("jax-rocm") for name in packages.wheels) else None,
            cudnn=_cudnn(parts, inventory),
            parts=tuple(dict.fromkeys(parts)),
            needs_avx=any(isinstance(part, Wheel) and part.is_from_index for part in parts),
            compiles_with_xla=True,
        )

    def pairings(self, build: Build, inventory: Inventory) -> list[Pairing]:
        jaxlib, *plugins = build.parts or (None,)
        if not build.package or not jaxlib or jaxlib.name != "jaxlib":
            return []
        release = without_label(jaxlib.version)
        pairings = []
        if numbers_in(release) > numbers_in(build.version):
            # If jaxlib and the plugin agree, jax is the package to change.
            if plugins and plugins[0].version == release:
                return [Pairing(jaxlib, "jax", f"=={release}", Sentence("{package} is refused by an older jax"))]
            why = Sentence("{package} refuses a newer jaxlib")
            pairings.append(Pairing(build.package, "jaxlib", f"<={build.version}", why))
        # Before jaxlib checked this itself, jax's own extra could install the plugin of jax's version.
        is_strict = not build.module or inventory.disk.is_file(build.module.with_name("plugin_support.py"))
        allowed = f"=={release}" if is_strict or release == build.version else f">={release},<={build.version}"
        if plugins and jaxlib.ecosystem is Ecosystem.WHEEL:
            family = plugins[0].name.rpartition("-")[0]
            why = Sentence("{package} needs a CUDA plugin of its own version")
            pairings += [
                Pairing(jaxlib, f"{family}-{part}", allowed, why, required=True) for part in ("plugin", "pjrt")
            ]
        return pairings

    def replay(self, build: Build, process: Python, inventory: Inventory) -> None:
        core = process.import_extension(build.module) if build.module else None
        if not build.cuda:
            return
        major = numbers_in(build.cuda)[0]
        plugin = _folder(inventory, f"jax_plugins/xla_cuda{major}")
        extensions = _folder(inventory, f"jax_cuda{major}_plugin")
        if plugin:
            _preload(inventory.disk.text_of(plugin / "__init__.py"), process, inventory)
        recorded = (r.path for r in inventory.packages.named("xla_cuda_plugin.so") if r.package in build.parts)
        if library := plugin / "xla_cuda_plugin.so" if plugin else next(recorded, None):
            core = process.open_from(None, library, Step.GPU)
        extensions = extensions or _folder(inventory, "jaxlib/cuda")

        def extension(name: str, step: Step, need: Need) -> Library | None:
            path, _ = find_extension(extensions, name, inventory) if extensions else (None, None)
            return process.import_extension(path, step, need) if path else None

        asker = extension("_versions", Step.GPU, Need.REQUIRED) or core
        names = [component(key).file_for(build.cuda, windows=False) for key in _CHECKED_AT_START]
        if build.cudnn:
            names.append(f"libcudnn.so.{numbers_in(build.cudnn)[0]}")
        for name in filter(None, names):
            if not asker:
                break
            # JAX falls back on the unversioned name, whichever CUDA that belongs to.
            has_fallback = process.finds(name.partition(".so")[0] + ".so", asker)
            process.open_from(asker, name, Step.GPU, Need.LIKELY if has_fallback else Need.REQUIRED)
        require_cudnn(process.trace, replay_cudnn(process, inventory.disk, Step.GPU), str(build), lambda _: build.cudnn)
        solver = extension("_solver", Step.LATER, Need.LIKELY)
        if solver and (cusolver := component("cusolver").file_for(build.cuda, windows=False)):
            process.open_from(solver, cusolver, Step.LATER, Need.LIKELY)


def _folder(inventory: Inventory, name: str) -> Path | None:
    return next((site.path / name for site in inventory.sites if inventory.disk.is_folder(site.path / name)), None)


def _cuda(inventory: Inventory) -> str | None:
    """Return the CUDA version of the plugin, or of an old jaxlib. With two plugins installed, JAX uses the newer."""
    plugins = (re.fullmatch(r"jax-cuda(\d+)-(?:plugin|pjrt)", name) for name in inventory.packages.wheels)
    if majors := [match[1] for match in plugins if match]:
        return max(majors, key=int)
    folder = _folder(inventory, "jaxlib/cuda")
    binaries = [folder / name for name in inventory.disk.names_in(folder) if name.endswith(".so")] if folder else []
    jaxlib = inventory.packages.wheels.get("jaxlib")
    tag = re.search(r"\+cuda(\d\d)", jaxlib.version) if jaxlib else None
    return tag[1] if tag else linked_cuda(*binaries)


def _cudnn(parts: list[Package], inventory: Inventory) -> str | None:
    """Return the oldest cuDNN that the metadata accepts. No file says whether JAX was built with a newer one."""
    for part in parts:
        if tag := re.search(r"\.cudnn(\d)(\d+)", part.version):
            return f"{tag[1]}.{tag[2]}"
    floors = cudnn_bounds(inventory.packages.dependencies(parts, frozenset({"with-cuda"})), ">=", "~=")
    return max(floors, key=numbers_in, default=None)


def _preload(source: str, process: Python, inventory: Inventory) -> None:
    for folder, names in _PRELOAD.findall(source):
        if wheel := _folder(inventory, f"nvidia/{folder}/lib"):
            for name in re.findall(r'"([^"/]+)"', names):
                if inventory.disk.exists(wheel / name):
                    process.ctypes(wheel / name, Need.OPTIONAL, Step.GPU)


RECIPE = Jax()
