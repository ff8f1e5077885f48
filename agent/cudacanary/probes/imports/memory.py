"""Carry the import tests' results from one diagnosis to the next, for as long as no change can reach them."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from cudacanary.model.imports import TEST_KEY, ImportFailure, ImportRecord, module_of
from cudacanary.model.snapshot import digest_of
from cudacanary.probes.imports.results import Results
from cudacanary.probes.imports.scope import Scope
from cudacanary.probes.imports.verdict import FailedImport


def results_that_hold(scope: Scope) -> Results:
    record, held = scope.record, Results()
    if record.reach_digest == _reach_digest(scope, record.sought):
        held = Results(set(record.working), sought=set(record.sought))
        held.failed = {key: failure for key, failure in record.failures.items() if key in record.excused}
        if record.state != scope.state:  # nothing says which packages the test uses
            held.worked.discard(TEST_KEY)
    errors = {key: failure for key, failure in record.failures.items() if key not in record.excused}
    # Hundreds of lazy names can share one failure.
    standing = {failure for failure in set(errors.values()) if failure.reach_digest == _digest_for(scope, failure)}
    held.failed |= {key: failure for key, failure in errors.items() if failure in standing}
    held.forget(key for key in held.tried if key not in scope.imports and not scope.is_lazy_name(key))
    return held


def next_record(scope: Scope, results: Results, failed_imports: Sequence[FailedImport]) -> ImportRecord:
    errors = {
        each.key: replace(each.clues.failure, blamed=tuple(package.name for package in each.blame.packages))
        for each in failed_imports
    }
    digests = {failure: _digest_for(scope, failure) for failure in set(errors.values())}
    others = {key: failure for key, failure in results.failed.items() if key in scope.imports and key not in errors}

    def is_still_owed(key: str) -> bool:
        """Whether an import that has worked is broken, or has yet to be tried."""
        is_unlisted = scope.is_lazy_name(key) and module_of(key) not in results.listed
        is_due = (
            key in errors or key in scope.imports or key in results.unchecked or key in results.left_out or is_unlisted
        )
        return is_due and key not in results.worked

    record = scope.record
    earlier = (replace(each, keys=tuple(filter(is_still_owed, each.keys))) for each in record.all_that_worked)
    return ImportRecord(
        state=scope.state,
        working=tuple(sorted(results.worked)),
        failures=others | {key: replace(failure, reach_digest=digests[failure]) for key, failure in errors.items()},
        earlier=tuple(each for each in earlier if each.keys),
        sought=tuple(sorted(results.sought)),
        reach_digest=_reach_digest(scope, results.sought),
        providers=providers(scope, results),
        excused=tuple(others),
        accepted=tuple(key for key in record.accepted if key in scope.imports and key not in results.worked),
        test=record.test,
    )


def providers(scope: Scope, results: Results) -> dict[str, str]:
    """The package of each module that the imports ask for. A module that is gone keeps the one that it had."""
    inventory, sought = scope.inventory, {*results.sought, *scope.record.sought}
    installed = (module for wheel in inventory.packages.wheels.values() for module in wheel.modules)
    now = {module: package.name for module in installed if (package := inventory.modules.provider(module))}
    return {module: name for module, name in (scope.record.providers | now).items() if _top(module) in sought}


def _digest_for(scope: Scope, failure: ImportFailure) -> str:
    return _reach_digest(scope, {*failure.sought, *map(_top, failure.modules)}, also=failure.blamed)


def _reach_digest(scope: Scope, sought: Collection[str], also: Collection[str] = ()) -> str:
    """A digest of all that imports which ask for these modules can depend on. Even a reinstall changes it.

    That is Python, the variables, the modules' packages, those that run at Python's start, and all that they require.
    """
    packages, state = scope.inventory.packages, scope.state
    wheels = [
        wheel
        for wheel in packages.wheels.values()
        if wheel.runs_at_start or any(_top(module) in sought for module in wheel.modules)
    ]
    reach = {*wheels, *map(packages.manager_of, wheels)}
    reach.update(each.installed for each in packages.dependencies(list(reach)).values() if each.installed)
    reach.update(package for package in packages.all if package.name in also)
    installs = sorted((package.name, package.release, package.installed_at) for package in reach)
    return digest_of([state.python, sorted(state.variables.items()), installs])


def _top(module: str) -> str:
    return module.partition(".")[0]
