"""Run the import tests of one diagnosis, and produce their findings, their summary and the record for the next."""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from cudacanary.checks.facts import Facts
from cudacanary.errors import CanaryError
from cudacanary.frameworks.recipe import Build
from cudacanary.inventory.inventory import Inventory
from cudacanary.masking import without_arguments
from cudacanary.messages import Message, Sentence, listing, say, say_plural, verbatim
from cudacanary.model.baselines import Baselines
from cudacanary.model.failure import ImportFailure
from cudacanary.model.finding import Finding, Kind
from cudacanary.model.imports import OWN_TEST, TEST_KEY, Baseline, Import, ImportRecord, Origin, is_use, module_of
from cudacanary.model.policy import Policy
from cudacanary.model.report import Outcome, Probe
from cudacanary.model.snapshot import Snapshot
from cudacanary.probes.imports.interpreter import Results, run_own_test, runs_environments_python
from cudacanary.probes.imports.order import findings_for, orders_to_try
from cudacanary.probes.imports.scope import Scope
from cudacanary.probes.imports.selection import choose_imports, next_record, providers, results_that_hold
from cudacanary.probes.imports.trial import ImportTrial
from cudacanary.probes.imports.uses import title_of
from cudacanary.probes.imports.verdict import Blame, Clues, FailedImport, downgrade_disproved, with_failed_imports
from cudacanary.probes.session import EarlierPackages, ProbeSession
from cudacanary.tracebacks.reading import has_symptom


def outcome_of(scope: Scope, results: Results) -> Probe:
    if failed := len(scope.errors_in(results)):
        return Probe(Outcome.FAILED, say_plural("1 fails", "{count} fail", failed))
    # A scan tests only what a change can affect, so the wording must not suggest a total.
    uses = sum(map(is_use, results.worked))
    detail = say("{count} tested, all work", count=len(results.worked - {TEST_KEY}) - uses)
    if uses:
        detail = say_plural(
            "{detail}, as does 1 use in your code", "{detail}, as do {count} uses in your code", uses, detail=detail
        )
    if TEST_KEY in results.worked:
        detail = say("{detail}, and your test passes", detail=detail)
    untested = (*results.unchecked, *results.left_out)
    has_gaps = any(map(scope.counts, untested)) or any(key in results.failed for key in scope.record.accepted)
    return Probe(Outcome.SKIPPED if has_gaps else Outcome.PASSED, detail)


def notes_on(scope: Scope, results: Results, reported: Collection[str]) -> Iterator[Finding]:
    """Yield the notes. `reported` names packages with an error or a warning, which a note must not contradict."""
    if unchecked := [key for key in results.unchecked if scope.counts(key)]:
        first, *others = map(_named, unchecked)
        what = say("{first} (and {count} more)", first=first, count=len(others)) if others else first
        yield Finding.note(Kind.CHECK_FAILED, say("Could not check {what}", what=what), results.unchecked[unchecked[0]])
    harmless_gaps = {key: why for key, why in results.unchecked.items() if key not in unchecked}
    if untested := {key: why for key, why in (results.left_out | harmless_gaps).items() if _is_import(key, scope)}:
        reasons = (say("{what}: {error}", what=_named(key), error=why) for key, why in untested.items())
        message = say_plural(
            "The import of {names} could not be tested",
            "The imports of {names} could not be tested",
            len(untested),
            names=listing(map(_named, untested)),
        )
        yield Finding.note(Kind.IMPORT_SKIPPED, message, *reasons)
    if old := scope.of_old_scripts(results):
        files = list(dict.fromkeys(Path(scope.imports[key].file or "").name for key in old))
        message = say_plural(
            "{files} has an import that fails, but is older than {newer} and is not known to have worked",
            "{files} have imports that fail, but are older than {newer} and are not known to have worked",
            len(files),
            files=listing(files, 2),
            newer=next(iter(old.values())).name,
        )
        yield Finding.note(Kind.IMPORT_FAILED, message, *_errors(old, results))
    for module, keys in scope.few_failing_names(results).items():
        message = say_plural(
            "{names} of {module} no longer imports, and nothing here uses it",
            "{names} of {module} no longer import, and nothing here uses them",
            len(keys),
            names=listing((key.partition(":")[2] for key in keys), 2),
            module=module,
        )
        yield Finding.note(Kind.IMPORT_FAILED, message, results.failed[keys[0]].message)
    unused = [key for key in scope.imports if key in results.failed and not scope.counts(key)]
    yield from _unreached_uses(scope, results, [key for key in unused if key not in scope.record.accepted])
    failing = (key for key in unused if not is_use(key))
    failing = (
        key for key in failing if getattr(scope.inventory.modules.provider(module_of(key)), "name", "") not in reported
    )
    if harmless := [key for key in failing if not results.fails_in(key, scope.frameworks)]:
        message = say_plural(
            "{names} cannot be imported, but your project does not use it",
            "{names} cannot be imported, but your project does not use them",
            len(harmless),
            names=listing(map(_named, harmless)),
        )
        yield Finding.note(Kind.IMPORT_FAILED, message, *_errors(harmless, results))
    if unread := scope.inventory.project.sources.unread:
        message = say_plural(
            "1 file or folder of the project was not searched for imports",
            "{count} files or folders of the project were not searched for imports",
            len(unread),
        )
        detail = Sentence(
            "These are over a limit, online only, or not readable as Python: {files}. You can list their imports "
            "under `imports` in the settings."
        )
        yield Finding.note(Kind.PROJECT_UNREAD, message, detail(files=listing(unread)))


def _is_import(key: str, scope: Scope) -> bool:
    return key in scope.imports and not is_use(key)


def _unreached_uses(scope: Scope, results: Results, keys: Iterable[str]) -> Iterator[Finding]:
    provider, lacks = scope.inventory.modules.provider, {scope.imports[key]: results.failed[key].lack for key in keys}
    titles = {lack.name: title_of(use, lack, provider(use.dotted)) for use, lack in lacks.items() if lack}
    if titles:
        first, *others = titles.values()
        details = [
            say("Nothing in the project refers to that code."),
            *(say("Also: {title}.", title=t) for t in others),
        ]
        yield Finding.note(Kind.USE_FAILED, first, *details)


def _errors(keys: Collection[str], results: Results) -> list[Message]:
    return [say("{what}: {error}", what=_named(key), error=results.failed[key].message) for key in keys]


def _named(key: str) -> Message:
    return OWN_TEST if key == TEST_KEY else verbatim(key.replace(":", "."))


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

    def run(self, session: ProbeSession, earlier: EarlierPackages | None) -> None:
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
        self._judge_new_uses(session, earlier)
        self._has_run, self.is_cut_short = True, trial.is_cut_short
        if not self.is_cut_short:
            self._loaded_first = {id: first for id, order in self._orders.items() if (first := order.run(session))}

    def _judge_new_uses(self, session: ProbeSession, earlier: EarlierPackages | None) -> None:
        """Keep only the failures of uses that a change has broken.

        A use that was written since the last test has no baseline, so it is looked up in the packages of that time.
        """
        scope, results, record = self._scope, self._results, self._scope.record
        changed_since = scope.inventory.packages.changed_since
        failed = [key for key in results.failed if is_use(key)]
        new = [key for key in failed if key not in scope.last_working and key not in record.unsure]
        if new and earlier and record.working and changed_since(record.state):
            session.progress(say("looking up new code in the earlier packages"))
            with contextlib.suppress(CanaryError), earlier(record.state) as copy:
                trial = ImportTrial(session.moved_to(copy.inventory), scope)
                trial.run(new, (), until_first_failure=False)
                record = replace(record, earlier=(*record.earlier, Baseline(record.state, tuple(trial.results.worked))))
                self._scope, self._baselines = replace(scope, record=record), replace(self._baselines, imports=record)
        worked = self._scope.last_working
        results.update(Results(unsure={key for key in failed if key not in worked or not changed_since(worked[key])}))

    def run_own_test(self, session: ProbeSession, earlier: EarlierPackages | None) -> None:
        policy, results = self._policy, self._results
        if not policy.test:
            return
        before = self._scope.record.failures.get(TEST_KEY)
        if not self._try_test(session):
            return
        now = results.failed.get(TEST_KEY)
        if now and before and now.error.partition(":")[0] == before.error.partition(":")[0] and before.blamed:
            results.failed[TEST_KEY] = replace(now, blamed=before.blamed)  # the error's text may vary between runs
        elif now and before and before.failed_before and before.error == now.error:
            results.failed[TEST_KEY] = replace(now, failed_before=True)
        # The test is not fenced, so it runs only once more: on the earlier packages, or else to confirm a new failure.
        elif now and (failed_before := self._failed_before(now, session, earlier)) is not None:
            results.failed[TEST_KEY] = replace(now, failed_before=failed_before)
        elif now and not before:
            results.forget([TEST_KEY])
            self._try_test(session)

    def _try_test(self, session: ProbeSession) -> bool:
        """Run the test, and return True, unless the GPU is busy."""
        policy, results = self._policy, self._results
        gpu, obstacle = session.idle_gpu()
        if obstacle:
            results.update(Results(unchecked={} if TEST_KEY in results.tried else {TEST_KEY: obstacle}))
            return False
        session.progress(say("running {command}", command=without_arguments(policy.test)))
        results.update(run_own_test(policy.test, policy.test_seconds, session.inventory, session.seeing_only(gpu)))
        session.retry_later |= TEST_KEY in results.unchecked
        return True

    def _failed_before(
        self, failure: ImportFailure, session: ProbeSession, earlier: EarlierPackages | None
    ) -> bool | None:
        """Run the test on the packages that it last passed with. Return whether it fails alike, if it can run."""
        policy, state = self._policy, self._scope.last_working.get(TEST_KEY)
        if not (state and earlier and session.inventory.packages.changed_since(state)):
            return None
        with contextlib.suppress(CanaryError), earlier(state) as copy:
            gpu, obstacle = (moved := session.moved_to(copy.inventory)).idle_gpu()
            if copy.with_only and not obstacle and runs_environments_python(policy.test, copy.inventory):
                command = without_arguments(policy.test)
                session.progress(say("running {command} on the earlier packages", command=command))
                results = run_own_test(policy.test, policy.test_seconds, copy.inventory, moved.seeing_only(gpu))
                prefixes = str(copy.inventory.environment.prefix), str(session.inventory.environment.prefix)
                return any(each.error.replace(*prefixes) == failure.error for each in results.failed.values())
        return None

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

    def passed(self) -> list[str]:
        """Return the kinds of test that have run, for `EnvironmentReport.tested`."""
        worked = self._results.worked
        kinds = {"test" if key == TEST_KEY else "uses" if is_use(key) else "imports" for key in worked}
        return [kind for kind in ("imports", "uses", "test") if kind in kinds]

    def record(self) -> ImportRecord:
        record = next_record(self._scope, self._results, self._failed_imports())
        return replace(record, loaded_first=self._loaded_first, programs=self._scope.record.programs)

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
        if clues.failure.failed_before or (
            not has_worked and (not blame.is_sure or (good and package and not good.version_of(package.ref)))
        ):
            blame = Blame()
        return FailedImport(key, tried, clues, package, blame, good, has_worked)
