"""Choose which imports to test, the most informative first."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec.structs import replace

from cudacanary.frameworks.recipe import Build
from cudacanary.frameworks.registry import is_framework
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.catalog import is_nvidias
from cudacanary.inventory.packages.wheels import Wheel
from cudacanary.inventory.project.own_code import source_of
from cudacanary.masking import without_arguments
from cudacanary.model.culprits import Ecosystem
from cudacanary.model.imports import TEST_KEY, Import, ImportRecord, Origin
from cudacanary.model.policy import Policy

# Wheels of libraries and headers, with nothing to import.
_NVIDIAS_FILES = re.compile(r"nvidia-.*")


def choose_imports(
    inventory: Inventory, builds: Sequence[Build], policy: Policy, also: Collection[str], record: ImportRecord
) -> dict[str, Import]:
    """Return the imports to test, by key. `also` names packages to test whatever they depend on."""
    modules, worked = inventory.modules, record.last_working
    of_project = [each for each in inventory.project.imports if each.key in worked or modules.is_installed(each.dotted)]
    candidates = [
        *map(_from_settings, policy.imports),
        *of_project,
        *_compilers(inventory, builds),
        *(Import(build.recipe.module) for build in builds),
        *map(Import, _of_packages(inventory, also, record)),
        *map(Import, _removed_but_needed(inventory, record)),
    ]
    chosen: dict[str, Import] = {}
    # A program's setup applies to a whole package, not only to the line that imports it.
    setups = {each.module.partition(".")[0]: each.setup for each in reversed(of_project) if each.setup}
    usual = next((each.setup for each in of_project if each.setup), ())
    for each in candidates:
        if each.key not in chosen:
            chosen[each.key] = each if each.file else replace(each, setup=setups.get(each.module.split(".")[0], usual))
    if policy.test:
        chosen[TEST_KEY] = Import(without_arguments(policy.test), origin=Origin.TEST)
    return chosen


def _from_settings(dotted: str) -> Import:
    module, _, name = dotted.rpartition(".")
    return Import(module, name, Origin.SETTINGS) if module else Import(name, origin=Origin.SETTINGS)


def _compilers(inventory: Inventory, builds: Sequence[Build]) -> Iterator[Import]:
    """Yield the modules that a framework imports only when the project asks it to compile."""
    for jit in (build.recipe.jit for build in builds):
        if jit and (file := inventory.project.file_with(jit.used_by)):
            yield Import(jit.module, origin=Origin.ON_DEMAND, file=str(file))


def _of_packages(inventory: Inventory, also: Collection[str], record: ImportRecord) -> list[str]:
    """Return the public modules of packages that build on a framework, NumPy or CUDA, those a change affects first."""
    packages = inventory.packages
    users = defaultdict(list)
    for wheel in packages.wheels.values():
        for requirement in packages.requirements(wheel):
            users[requirement.name].append(wheel.name)

    def with_users(names: Iterable[str]) -> list[str]:
        found = list(names)
        for name in found:
            found += [user for user in users[name] if user not in found]
        return found

    known = sorted({*packages.wheels, *users})
    foundation = [name for name in known if name == "numpy" or is_nvidias(name) or is_framework(name)]
    # A package that has worked is still tested, even if its new release stops declaring those dependencies.
    worked = record.last_working.keys()
    asked = [
        name
        for name, wheel in packages.wheels.items()
        if packages.manager_of(wheel).name in also or not worked.isdisjoint(wheel.public_modules)
    ]
    reached = with_users(packages.changed_since(record.state))
    names = sorted(dict.fromkeys([*with_users(foundation), *asked]), key=lambda name: name not in reached)
    wheels = (packages.wheels[name] for name in names if name in packages.wheels and not _NVIDIAS_FILES.fullmatch(name))
    # The frameworks' own imports are chosen already, and their other parts are not meant to be imported.
    public = (module for wheel in wheels if not is_framework(wheel.name) for module in _for_import(wheel, inventory))
    own = inventory.project.sources.top_modules
    return [module for module in public if module.partition(".")[0] not in own]


def _for_import(wheel: Wheel, inventory: Inventory) -> list[str]:
    """Return the modules to test. Of a local folder's package, take only compiled ones: the rest may be scripts."""
    if inventory.own_code.includes(wheel):
        return []
    if not source_of(wheel):
        # In a package from a file, a repository or `setup.py install`, a single-file module may be a user's script.
        is_published = wheel.is_from_index and wheel.info.suffix == ".dist-info"
        scripts = [] if is_published else [each for each in wheel.modules if (wheel.site.path / f"{each}.py").exists()]
        return [module for module in wheel.public_modules if module not in scripts]
    inside = (file.path for file in wheel.binaries if file.path.is_relative_to(wheel.site.path))
    compiled = {path.relative_to(wheel.site.path).parts[0].partition(".")[0] for path in inside}
    return [module for module in wheel.public_modules if module.partition(".")[0] in compiled]


def _removed_but_needed(inventory: Inventory, record: ImportRecord) -> Iterator[str]:
    packages = inventory.packages
    for key in record.last_working:
        name = record.providers.get(key)
        if name and name not in packages.wheels and packages.dependents(name, Ecosystem.WHEEL):
            yield key
