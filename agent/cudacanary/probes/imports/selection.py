"""Choose which imports to test, the most informative first, and which earlier results still hold."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec.structs import replace

from cudacanary.frameworks.recipe import Build
from cudacanary.frameworks.registry import is_framework
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.catalog import is_nvidias
from cudacanary.inventory.packages import Package
from cudacanary.inventory.packages.wheels import Wheel
from cudacanary.inventory.project import source_of
from cudacanary.masking import without_arguments
from cudacanary.model.culprits import Ecosystem
from cudacanary.model.failure import ImportFailure
from cudacanary.model.imports import TEST_KEY, Import, ImportRecord, Origin, is_use, module_of
from cudacanary.model.policy import Policy
from cudacanary.model.snapshot import Snapshot, digest_of
from cudacanary.probes.imports.interpreter import Results
from cudacanary.probes.imports.scope import Scope
from cudacanary.probes.imports.verdict import FailedImport

# Wheels of libraries and headers, with nothing to import.
_NVIDIAS_FILES = re.compile(r"nvidia-.*")
_BREAKAGES_REMEMBERED = 3


def choose_imports(
    inventory: Inventory, builds: Sequence[Build], policy: Policy, also: Collection[str], record: ImportRecord
) -> dict[str, Import]:
    """Return the imports to test, by key. `also` names packages to test whatever they depend on."""
    modules, worked = inventory.modules, record.last_working
    of_project = [each for each in inventory.project.imports if each.key in worked or modules.is_installed(each.dotted)]
    candidates = [
        *map(_from_settings, policy.imports),
        *of_project,
        # Before any other package is imported, since one may patch a library.
        *(each for each in inventory.project.uses if modules.provider(each.dotted)),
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


def results_that_hold(scope: Scope) -> Results:
    record, held = scope.record, Results()
    if record.reach_digest == _dependencies_digest(scope, record.sought):
        held = Results(set(record.working), unsure=set(record.unsure), sought=set(record.sought))
        held.failed = {key: failure for key, failure in record.failures.items() if key in record.excused}
        if record.state != scope.state:  # nothing says which packages the test uses
            held.worked.discard(TEST_KEY)
    errors = {key: failure for key, failure in record.failures.items() if key not in record.excused}
    # Hundreds of lazy names can share one failure.
    still_valid = {failure for failure in set(errors.values()) if failure.reach_digest == _digest_for(scope, failure)}
    held.failed |= {key: failure for key, failure in errors.items() if failure in still_valid}
    held.forget(key for key in held.tried if key not in scope.imports and not scope.is_lazy_name(key))
    return held


def next_record(scope: Scope, results: Results, failed_imports: Sequence[FailedImport]) -> ImportRecord:
    errors = {
        each.key: replace(each.clues.failure, blamed=tuple(package.name for package in each.blame.packages))
        for each in failed_imports
    }
    digests = {failure: _digest_for(scope, failure) for failure in set(errors.values())}
    others = {key: failure for key, failure in results.failed.items() if key in scope.imports and key not in errors}

    # A broken use may come back, after a half-written save or a switch of branch.
    recent = (key for each in scope.record.earlier[-_BREAKAGES_REMEMBERED:] for key in each.keys)
    broken_uses = set(filter(is_use, recent))

    def is_pending(key: str) -> bool:
        """Check whether an import that has worked before is broken or not yet tested."""
        is_unlisted = scope.is_lazy_name(key) and module_of(key) not in results.listed
        is_untested = key in results.unchecked or key in results.left_out or is_unlisted
        is_due = key in errors or key in scope.imports or is_untested or key in broken_uses
        return is_due and key not in results.worked

    record = scope.record
    earlier = (replace(each, keys=tuple(filter(is_pending, each.keys))) for each in record.working_baselines)
    return ImportRecord(
        state=scope.state,
        working=tuple(sorted(results.worked)),
        failures=others | {key: replace(failure, reach_digest=digests[failure]) for key, failure in errors.items()},
        earlier=tuple(each for each in earlier if each.keys),
        sought=tuple(sorted(results.sought)),
        reach_digest=_dependencies_digest(scope, results.sought),
        providers=providers(scope, results),
        excused=tuple(others),
        accepted=tuple(key for key in record.accepted if key in scope.imports and key not in results.worked),
        test=record.test,
        unsure=tuple(sorted(results.unsure)),
        hints={key: name for key, name in (record.hints | results.hints).items() if key in scope.imports},
    )


def providers(scope: Scope, results: Results) -> dict[str, str]:
    """Map each requested module to its package. A module that is gone keeps the package that it last had."""
    inventory, sought = scope.inventory, {*results.sought, *scope.record.sought}
    installed = (module for wheel in inventory.packages.wheels.values() for module in wheel.modules)
    now = {module: package.name for module in installed if (package := inventory.modules.provider(module))}
    return {module: name for module, name in (scope.record.providers | now).items() if _top(module) in sought}


def _digest_for(scope: Scope, failure: ImportFailure) -> str:
    digest = _dependencies_digest(scope, {*failure.sought, *map(_top, failure.modules)}, also=failure.blamed)
    return digest_of([digest, *map(scope.inventory.disk.stamp, failure.files)]) if failure.files else digest


def _dependencies_digest(scope: Scope, sought: Collection[str], also: Collection[str] = ()) -> str:
    """Return a digest of everything that importing these modules can depend on. Even a reinstall changes it."""
    packages = scope.inventory.packages
    involved = packages_behind(sought, scope.inventory) | {package for package in packages.all if package.name in also}
    return installs_digest(involved, scope.state)


def packages_behind(sought: Collection[str], inventory: Inventory) -> set[Package]:
    """Return the packages of these modules, those that run at Python's start, and all that they require."""
    packages = inventory.packages
    installed = packages.wheels.values()
    wheels = [each for each in installed if each.runs_at_start or any(_top(name) in sought for name in each.modules)]
    involved = {*wheels, *map(packages.manager_of, wheels)}
    return involved | {each.installed for each in packages.dependencies(list(involved)).values() if each.installed}


def installs_digest(packages: Iterable[Package], state: Snapshot) -> str:
    installs = sorted((package.name, package.release, package.installed_at) for package in packages)
    return digest_of([state.python, sorted(state.variables.items()), installs])


def _top(module: str) -> str:
    return module.partition(".")[0]
