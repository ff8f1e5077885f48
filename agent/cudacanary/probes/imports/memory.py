"""Carry import test results from one diagnosis to the next, as long as no change can affect them."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from cudacanary.model.imports import TEST_KEY, ImportFailure, ImportRecord, module_of
from cudacanary.model.snapshot import digest_of
from cudacanary.probes.imports.results import Results
from cudacanary.probes.imports.scope import Scope
from cudacanary.probes.imports.verdict import FailedImport


def results_that_hold(scope: Scope) -> Results:
    record, held = scope.record, Results()
    if record.reach_digest == _dependencies_digest(scope, record.sought):
        held = Results(set(record.working), sought=set(record.sought))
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

    def is_pending(key: str) -> bool:
        """Check whether an import that has worked before is broken or not yet tested."""
        is_unlisted = scope.is_lazy_name(key) and module_of(key) not in results.listed
        is_untested = key in results.unchecked or key in results.left_out or is_unlisted
        is_due = key in errors or key in scope.imports or is_untested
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
    )


def providers(scope: Scope, results: Results) -> dict[str, str]:
    """Map each requested module to its package. A module that is gone keeps the package that it last had."""
    inventory, sought = scope.inventory, {*results.sought, *scope.record.sought}
    installed = (module for wheel in inventory.packages.wheels.values() for module in wheel.modules)
    now = {module: package.name for module in installed if (package := inventory.modules.provider(module))}
    return {module: name for module, name in (scope.record.providers | now).items() if _top(module) in sought}


def _digest_for(scope: Scope, failure: ImportFailure) -> str:
    return _dependencies_digest(scope, {*failure.sought, *map(_top, failure.modules)}, also=failure.blamed)


def _dependencies_digest(scope: Scope, sought: Collection[str], also: Collection[str] = ()) -> str:
    """Return a digest of everything that importing these modules can depend on. Even a reinstall changes it.

    That is Python, the variables, the modules' packages, those that run at Python's start, and all that they require.
    """
    packages, state = scope.inventory.packages, scope.state
    installed = packages.wheels.values()
    wheels = [each for each in installed if each.runs_at_start or any(_top(name) in sought for name in each.modules)]
    involved = {*wheels, *map(packages.manager_of, wheels)}
    involved.update(each.installed for each in packages.dependencies(list(involved)).values() if each.installed)
    involved.update(package for package in packages.all if package.name in also)
    installs = sorted((package.name, package.release, package.installed_at) for package in involved)
    return digest_of([state.python, sorted(state.variables.items()), installs])


def _top(module: str) -> str:
    return module.partition(".")[0]
