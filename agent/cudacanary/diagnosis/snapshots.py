"""Take the snapshot of an environment that history stores."""

from collections.abc import Iterable, Sequence

from cudacanary.frameworks import FRAMEWORKS
from cudacanary.frameworks.add_ons import AddOn
from cudacanary.frameworks.local_builds import is_built_here
from cudacanary.frameworks.recipe import Build
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.catalog import component_of
from cudacanary.inventory.nvidia.cuda_folders import dlls_in
from cudacanary.inventory.nvidia.driver import Driver
from cudacanary.loaders.trace import Trace
from cudacanary.model.snapshot import LibrarySnapshot, Snapshot, Toolchain
from cudacanary.text import dotted

_RECORDED_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH", "CUDA_VISIBLE_DEVICES")


def take_snapshot(
    inventory: Inventory,
    builds: Sequence[Build],
    traces: Sequence[Trace],
    driver: Driver,
    stack: Iterable[str],
    add_ons: Iterable[AddOn],
    toolchain: Toolchain | None,
) -> Snapshot:
    packages = inventory.packages
    wheels = {name: wheel for name, wheel in packages.wheels.items() if packages.manager_of(wheel) is wheel}
    on_their_own = [build.ref.name for build in builds if build.name not in FRAMEWORKS]
    on_their_own += [add_on.package.name for add_on in add_ons if add_on.files and not add_on.links_framework]
    return Snapshot(
        python=dotted(inventory.environment.version),
        wheels={name: wheel.version for name, wheel in wheels.items()},
        conda={name: package.recorded_build for name, package in packages.conda.items()},
        frameworks={build.name: build.cuda for build in builds},
        libraries=_libraries(inventory, traces),
        variables=_steering_variables(inventory),
        driver=driver.version,
        gpus=tuple(device.name for device in driver.usable),
        stack=tuple(sorted(stack)),
        local=tuple(name for name, wheel in wheels.items() if not wheel.is_from_index),
        toolchain=toolchain,
        cuda_packages=tuple(on_their_own),
        built_here=tuple(name for name, wheel in wheels.items() if is_built_here(wheel)),
    )


def _libraries(inventory: Inventory, traces: Sequence[Trace]) -> dict[str, LibrarySnapshot]:
    libraries = {}
    for trace in traces:
        for library in trace.files:
            if library.name not in libraries and (stamp := inventory.disk.stamp(library.path)):
                owner = inventory.packages.owner(library.path)
                libraries[library.name] = LibrarySnapshot(
                    str(library.path), stamp.size, stamp.modified_ns, owner.name if owner else None, library.version
                )
    return libraries


def _steering_variables(inventory: Inventory) -> dict[str, str]:
    host, variables = inventory.host, inventory.variables
    steering = {name: variables[name] for name in _RECORDED_VARIABLES if name in variables}
    if host.windows:  # the rest of PATH differs from one terminal to the next, and says nothing
        folders = [folder for folder in host.folders(variables, "PATH") if any(map(component_of, dlls_in(folder)))]
        if folders:
            steering["PATH"] = ";".join(map(str, folders))
    return steering
