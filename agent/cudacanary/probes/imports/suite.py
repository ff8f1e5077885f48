"""Run the import tests of one diagnosis, and produce their findings and the record for the next diagnosis."""

from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from cudacanary.checks.facts import Facts
from cudacanary.frameworks.recipe import Build
from cudacanary.inventory.inventory import Inventory
from cudacanary.masking import without_arguments
from cudacanary.messages import say
from cudacanary.model.baselines import Baselines
from cudacanary.model.finding import Finding
from cudacanary.model.imports import TEST_KEY, Import, ImportRecord, Origin, module_of
from cudacanary.model.policy import Policy
from cudacanary.model.report import Probe
from cudacanary.model.snapshot import Snapshot
from cudacanary.probes.imports.interpreter import run_own_test
from cudacanary.probes.imports.notes import notes_on, outcome_of
from cudacanary.probes.imports.order import findings_for, orders_to_try
from cudacanary.probes.imports.scope import Scope
from cudacanary.probes.imports.selection import choose_imports, next_record, providers, results_that_hold
from cudacanary.probes.imports.trial import ImportTrial
from cudacanary.probes.imports.verdict import Blame, Clues, FailedImport, downgrade_disproved, with_failed_imports
from cudacanary.probes.session import ProbeSession
from cudacanary.tracebacks.reading import has_symptom


class ImportSuite:
    """The import tests, starting from the earlier results that are still valid. `run` and `run_own_test` add more."""

    def __init__(
        self,
        inventory: Inventory,
        builds: Sequence[Build],
        policy: Policy,
        baselines: Baselines,
        state: Snapshot,
        add_ons: Collection[str],
        suspects: Collection[str],
        replayed: Iterable[Facts],
    ) -> None:
        record = baselines.imports.for_test(policy.test)
        self._builds, self._policy, self._baselines = builds, policy, replace(baselines, imports=record)
        self._scope = Scope(
            inventory=inventory,
            state=state.packages_and_variables,
            imports=choose_imports(inventory, builds, policy, {*add_ons, *suspects}, record),
            record=record,
            frameworks={build.recipe.module for build in builds},
            suspects=suspects,
        )
        self._results = results_that_hold(self._scope)
        self._has_run = self.is_cut_short = False
        self._orders = {order.id: order for order in orders_to_try(replayed)} if inventory.host.windows else {}
        self._loaded_first = {
            id: first
            for id, first in record.loaded_first.items()
            if id in self._orders and first.path in self._orders[id].rivals
        }

    @property
    def working_modules(self) -> set[str]:
        return self._results.worked

    def run(self, session: ProbeSession) -> None:
        scope, results, in_a_hurry = self._scope, self._results, self._policy.in_a_hurry
        keys = [key for key in scope.imports if key != TEST_KEY]
        # Always retry an error, since it may have been fixed outside the packages.
        settled = results.tried - set(scope.errors_in(results))
        unsettled = {module_of(key) for key in scope.last_working if key not in settled}
        lazy = [module for module in scope.lazy_modules if module not in settled or module in unsettled]
        keys = [key for key in keys if key not in settled] if in_a_hurry else keys
        session.progress(say("testing its imports"))
        trial = ImportTrial(session, scope)
        # Removed packages are one cause together, and stopping at the first failure would show only some of them.
        changed = scope.inventory.packages.changed_since(scope.record.state).values()
        has_removals = any(not each.version and each.name in scope.record.providers.values() for each in changed)
        trial.run(keys, lazy, until_first_failure=in_a_hurry and not has_removals)
        results.forget(key for key in results.failed if key in keys or module_of(key) in lazy)
        results.update(trial.results)
        if session.gpus.driver.init_code is None:  # as on a build server, where this says nothing about the packages
            results.forget(key for key, failure in results.failed.items() if has_symptom(failure.error, "no-driver"))
        self._has_run, self.is_cut_short = True, trial.is_cut_short
        if not self.is_cut_short:
            self._loaded_first = {id: first for id, order in self._orders.items() if (first := order.run(session))}

    def run_own_test(self, session: ProbeSession) -> None:
        policy, results = self._policy, self._results
        if not policy.test:
            return
        if obstacle := session.why_no_idle_gpu():
            if TEST_KEY not in results.tried:
                results.unchecked[TEST_KEY] = obstacle
            return
        session.progress(say("running {command}", command=without_arguments(policy.test)))
        variables, before = session.seeing_only(session.gpus.idle), self._scope.record.failures.get(TEST_KEY)
        results.update(run_own_test(policy.test, policy.test_seconds, session.inventory, variables))
        if TEST_KEY in results.failed and not before:  # a new failure counts only if it repeats
            results.update(run_own_test(policy.test, policy.test_seconds, session.inventory, variables))
        session.retry_later |= TEST_KEY in results.unchecked
        now = results.failed.get(TEST_KEY)
        if before and now:  # keep the culprit, even if the error text varies between runs
            results.failed[TEST_KEY] = replace(now, blamed=before.blamed)

    def weigh(self, findings: Iterable[Finding]) -> list[Finding]:
        """Return the findings, confirmed, disproved or extended by the import results."""
        scope, results, failed_imports = self._scope, self._results, self._failed_imports()
        if not self._has_run:  # only a framework's own probe reports its failure, and that is not stored
            failed_imports = [each for each in failed_imports if not results.fails_in(each.key, scope.frameworks)]
        findings = downgrade_disproved(findings, scope.cleared_suspects(results))
        of_order = findings_for((self._orders[id], first) for id, first in self._loaded_first.items())
        # Import-order findings go first, so that a failure inside the framework joins the finding that explains it.
        findings = with_failed_imports([*of_order, *findings], failed_imports, self._builds)
        reported = {name for each in findings if each.is_alarm for name in (*each.blamed_packages, *each.victims)}
        return [*findings, *notes_on(scope, results, reported)]

    def outcome(self) -> Probe:
        return outcome_of(self._scope, self._results)

    def record(self) -> ImportRecord:
        record = next_record(self._scope, self._results, self._failed_imports())
        return replace(record, loaded_first=self._loaded_first)

    def _failed_imports(self) -> list[FailedImport]:
        scope, results = self._scope, self._results
        errors, holders = scope.errors_in(results), providers(scope, results)
        failures = {results.failed[key] for key in errors}
        clues = {failure: Clues(failure, scope.inventory, holders) for failure in failures}
        return [self._failed_import(key, clues[results.failed[key]]) for key in errors]

    def _failed_import(self, key: str, clues: Clues) -> FailedImport:
        scope, (module, _, name) = self._scope, key.partition(":")
        tried = scope.imports.get(key) or Import(module, name, Origin.PUBLIC_NAME)
        package = None if key == TEST_KEY else scope.inventory.modules.provider(tried.dotted)
        if tried.file:  # the user may fix the import in this file
            scope.inventory.disk.note(tried.file)
        good, has_worked = self._baselines.for_import(key), key in scope.last_working
        blame = clues.blame(good, scope.state, package, anything=key == TEST_KEY) if good else Blame()
        # An import that never worked may have failed all along. It certainly has if its package is new.
        if not has_worked and (not blame.is_sure or (good and package and not good.version_of(package.ref))):
            blame = Blame()
        return FailedImport(key, tried, clues, package, blame, good, has_worked)
