"""The part of a diagnosis that runs none of the environment's code: inventory, replay and checks."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from cudacanary.binaries.errors import BadBinary
from cudacanary.checks import run_checks
from cudacanary.checks.case import Case
from cudacanary.checks.interpreter import check_interpreter
from cudacanary.checks.summary import Summary, summarise
from cudacanary.frameworks import recipes_for
from cudacanary.frameworks.add_ons import find_add_ons
from cudacanary.frameworks.recipe import Build
from cudacanary.frameworks.replay import Replayer
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.catalog import component_of
from cudacanary.inventory.nvidia.cuda_folders import dlls_in
from cudacanary.inventory.nvidia.driver import Driver
from cudacanary.inventory.nvidia.pci import nvidia_devices
from cudacanary.loaders.trace import Trace
from cudacanary.model.past import Past
from cudacanary.model.report import Finding, Severity
from cudacanary.model.snapshot import CondaBuild, LibrarySnapshot, Snapshot
from cudacanary.text import dotted

_RECORDED_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH", "CUDA_VISIBLE_DEVICES")


@dataclass(frozen=True)
class Examination:
    findings: list[Finding]
    snapshot: Snapshot
    summaries: dict[str, Summary] = field(default_factory=dict)
    """By framework."""


def find_builds(inventory: Inventory) -> list[list[Build]]:
    """For each framework that is installed, its copies in the order of sys.path."""
    recipes = recipes_for(inventory.host)
    copies = ([b for site in inventory.sites if (b := recipe.find(site, inventory))] for recipe in recipes)
    return [builds for builds in copies if builds]


def examine(
    inventory: Inventory, builds: list[list[Build]], ask_driver: Callable[[], Driver], past: Past
) -> Examination:
    """The driver is asked last, so that it has had time to answer."""
    if builds and (no_python := check_interpreter(inventory)):
        return Examination([no_python], _snapshot(inventory, builds, [], ask_driver()))
    firsts = [build for build, *_ in builds]
    add_ons = find_add_ons(firsts, inventory)
    findings, replayed, summaries = [], [], {}
    with contextlib.closing(Replayer(inventory)) as replayer:
        for build, *hidden in builds:
            try:
                replayed.append((build, hidden, replayer.run(build, inventory.variables)))
            except Exception as error:  # one recipe's bug must not hide what the others find
                findings.append(_not_replayed(build, error, inventory))
        driver = ask_driver()
        has_gpu = bool(
            driver.devices
            or any(state and state.gpus for state in (past.last_good, *past.baselines.values()))
            or nvidia_devices(inventory.host)
            or inventory.kernel.wsl_driver
        )
        for build, hidden, process in replayed:
            others = [other for other in firsts if other is not build]
            case = Case(
                inventory,
                build,
                hidden,
                process,
                replayer.replay,
                driver,
                has_gpu,
                past.when_working(build.name),
                add_ons[build.name],
                others,
            )
            findings += run_checks(case)
            with contextlib.suppress(Exception):  # the checks met the same error, and have said so
                summaries[build.name] = summarise(case)
    stack = sorted({name for summary in summaries.values() for name in summary.stack})
    snapshot = _snapshot(inventory, builds, [process.trace for _, _, process in replayed], driver)
    return Examination(list(dict.fromkeys(findings)), replace(snapshot, stack=tuple(stack)), summaries)


def _not_replayed(build: Build, error: Exception, inventory: Inventory) -> Finding:
    python, detail = inventory.environment.python, repr(error)
    if isinstance(error, OSError | BadBinary):
        detail = f"{python} cannot be read: {error.strerror}." if isinstance(error, OSError) else f"{python} {error}."
    return Finding("check-failed", Severity.NOTE, f"Could not check the libraries of {build}", detail)


def _snapshot(inventory: Inventory, builds: list[list[Build]], traces: list[Trace], driver: Driver) -> Snapshot:
    packages = inventory.packages
    libraries = {}
    for trace in traces:
        for library in (*trace.libraries, *(suspect for fault in trace.faults for suspect in fault.suspects)):
            if library.name not in libraries and (stamp := inventory.footprint.stamps.get(str(library.path))):
                owner = packages.owner(library.path)
                libraries[library.name] = LibrarySnapshot(
                    str(library.path), stamp.size, stamp.modified_ns, owner.name if owner else None, library.version
                )
    wheels = {name: wheel for name, wheel in packages.wheels.items() if packages.manager_of(wheel) is wheel}
    return Snapshot(
        python=dotted(inventory.environment.version),
        wheels={name: wheel.version for name, wheel in wheels.items()},
        conda={name: CondaBuild(p.version, p.build, p.channel) for name, p in packages.conda.items()},
        frameworks={build.name: build.cuda for build, *_ in builds},
        libraries=libraries,
        variables=_steering_variables(inventory),
        driver=driver.version,
        gpus=tuple(device.name for device in driver.usable),
        local=tuple(name for name, wheel in wheels.items() if not wheel.is_from_index),
    )


def _steering_variables(inventory: Inventory) -> dict[str, str]:
    host, variables = inventory.host, inventory.variables
    steering = {name: variables[name] for name in _RECORDED_VARIABLES if name in variables}
    if host.windows:  # the rest of PATH differs from one terminal to the next, and says nothing
        folders = [folder for folder in host.folders(variables, "PATH") if any(map(component_of, dlls_in(folder)))]
        steering |= {"PATH": ";".join(map(str, folders))} if folders else {}
    return steering
