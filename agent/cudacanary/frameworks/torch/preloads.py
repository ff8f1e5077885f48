"""What `import torch` opens on Linux before its extension module.

The list and its conditions change with nearly every release, so they are read from the
installed torch/__init__.py, as text.
"""

import re
from fnmatch import filter as matching
from pathlib import Path

from msgspec import Struct

from cudacanary.frameworks.linux_python import LinuxPython
from cudacanary.frameworks.recipe import Build
from cudacanary.inventory.environment.syspath import SiteFolder
from cudacanary.loaders.trace import Need, Place
from cudacanary.model.finding import Step
from cudacanary.sentences import loading as say
from cudacanary.system.disk import Disk, real_path

_FOLDER_AND_GLOB = re.compile(r"""["'](\w+)["']\s*[:,]\s*["'](lib[\w-]+\.so[^"']*)["']""")
_EAGER_BLOCK = re.compile(r"""["']([^"'\n]+)["'] not in _maps:(.*?)except Exception""", re.DOTALL)


class _Plan(Struct, frozen=True):
    on_failure: list[tuple[str, str]]
    """Opened when libtorch_global_deps does not load by itself."""
    on_success: list[tuple[str, str]]
    condition: str
    """What must be among the mapped files for `on_success`."""
    skips_absent: bool


def _plan(source: str) -> _Plan:
    eager = _EAGER_BLOCK.search(source)
    block = eager[2] if eager else ""
    everything = _FOLDER_AND_GLOB.findall(source.replace(block, ""))
    chosen = _FOLDER_AND_GLOB.findall(block) or (everything if "_preload_cuda_deps(" in block else [])
    return _Plan(everything, chosen, eager[1] if eager else "", "required=False" in block)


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


def _first_match(
    build: Build, sites: list[SiteFolder], folder: str, pattern: str, disk: Disk
) -> tuple[Path, Place] | None:
    shared = f"nvidia/cu{build.cuda_major}"
    for site in sites:
        for parent in (site.path / name / "lib" for name in (f"nvidia/{folder}", shared, folder)):
            # Unsorted, like the glob that torch uses.
            if names := matching(disk.unsorted_names_in(parent), pattern):
                variable = "PYTHONPATH" if site.origin == "PYTHONPATH" else None
                return parent / names[0], Place(parent, say.OWN_PRELOADING(framework="torch"), variable, str(site.path))
    return None
