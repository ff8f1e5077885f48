"""The import tests of one diagnosis, from what the last ones saw to the findings and the next record."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property

from cudacanary.frameworks.recipe import Build
from cudacanary.inventory.inventory import Inventory
from cudacanary.model.finding import Finding
from cudacanary.model.imports import TEST_KEY, Baseline, Import, ImportRecord, Origin
from cudacanary.model.kinds import Kind
from cudacanary.model.past import Past
from cudacanary.model.policy import Policy
from cudacanary.model.report import Outcome, Probe
from cudacanary.model.snapshot import Snapshot
from cudacanary.probes.imports.blame import Blame, Clues
from cudacanary.probes.imports.breakage import Casualty
from cudacanary.probes.imports.own_test import run_own_test
from cudacanary.probes.imports.reach import reach_digest
from cudacanary.probes.imports.results import Results
from cudacanary.probes.imports.selection import choose_imports
from cudacanary.probes.imports.trial import ImportTrial
from cudacanary.probes.imports.verdict import with_casualties, with_suspicions_settled
from cudacanary.probes.session import ProbeSession
from cudacanary.probes.symptoms import lacks_driver
from cudacanary.sentences import common
from cudacanary.sentences import imports as say
from cudacanary.sentences.lists import listing
from cudacanary.sentences.message import verbatim
from cudacanary.system.quoting import command_line

# Some of a package's hundreds of lazy names break with most upgrades, and nobody notices.
_FEW_NAMES, _FEW_SHARE = 2, 0.1


class ImportSuite:
    """It starts with the earlier results that still hold. `run` adds new ones."""

    def __init__(
        self,
        inventory: Inventory,
        builds: Sequence[Build],
        policy: Policy,
        past: Past,
        state: Snapshot,
        add_ons: Collection[str],
        suspects: Collection[str],
    ) -> None:
        """`suspects` are the packages that the checks think a change has broken."""
        self._inventory, self._builds, self._policy = inventory, builds, policy
        self._record, self._last_quiet, self._state = past.imports, past.last_quiet, state.packages_and_variables
        self._baselines, self._suspects = self._record.baselines(), suspects
        self._frameworks = {build.recipe.module for build in builds}
        self._imports = choose_imports(inventory, builds, policy, {*add_ons, *suspects}, self._record)
        if policy.test:
            self._imports[TEST_KEY] = Import(command_line(policy.test), origin=Origin.TEST)
        self._results = self._what_still_holds()
        self._has_run = self.is_cut_short = False

    def run(self, session: ProbeSession) -> None:
        results, in_a_hurry = self._results, self._policy.in_a_hurry
        # A failure that counts is tried again, since its mend may lie outside the packages.
        keys = [
            key
            for key in self._imports
            if key != TEST_KEY
            and (not in_a_hurry or key not in results.tried or (key in results.failed and self._counts(key)))
        ]
        unsettled = {key.partition(":")[0] for key in self._baselines.keys() - results.worked}
        lazy = [each for each in self._lazy_modules() if each not in results.tried or each in unsettled]
        counting = set(filter(self._counts, [*self._imports, *self._baselines]))
        trial = ImportTrial(session, self._imports, self._record, counting, self._frameworks)
        session.progress(say.IMPORTING())
        trial.run(keys, lazy, until_first_failure=in_a_hurry)
        results.forget(key for key in results.failed if key in keys or key.partition(":")[0] in lazy)
        results.update(trial.results)
        if session.driver.init_code is None:  # as on a build server, where this says nothing about the packages
            results.forget(key for key, failure in results.failed.items() if lacks_driver(failure.error))
        self._has_run, self.is_cut_short = True, trial.is_cut_short

    def run_own_test(self, session: ProbeSession) -> None:
        if not self._policy.test:
            return
        if obstacle := session.why_no_idle_gpu():
            if TEST_KEY not in self._results.tried:
                self._results.unchecked[TEST_KEY] = obstacle
            return
        session.progress(say.TESTING(command=self._imports[TEST_KEY].module))
        variables = session.seeing_only(session.idle_gpu)
        self._results.update(run_own_test(self._policy.test, self._policy.test_seconds, self._inventory, variables))

    @property
    def working_modules(self) -> set[str]:
        return self._results.worked

    def weigh(self, findings: Iterable[Finding]) -> list[Finding]:
        """The findings, as the imports confirm them, end them or add to them."""
        keys = self._failures_that_count()
        if not self._has_run:  # a framework's failure is its own test's to report, and that is not remembered
            keys = [key for key in keys if not self._is_a_frameworks(key)]
        findings = with_suspicions_settled(findings, self._cleared())
        return [*with_casualties(findings, map(self._casualty, keys), self._builds), *self._notes()]

    def outcome(self) -> Probe:
        results = self._results
        if failed := len(self._failures_that_count()):
            return Probe(Outcome.FAILED, say.SOME_FAIL(failed, count=failed))
        count = len(results.worked - {TEST_KEY})
        detail = say.WORK_WITH_TEST(count, count=count) if TEST_KEY in results.worked else say.WORK(count, count=count)
        is_whole = not any(map(self._counts, results.unchecked)) and results.failed.keys().isdisjoint(
            self._record.accepted
        )
        return Probe(Outcome.PASSED if is_whole else Outcome.SKIPPED, detail)

    def record(self) -> ImportRecord:
        results, counting = self._results, self._failures_that_count()
        failures = {key: failure for key, failure in results.failed.items() if key in self._imports or key in counting}
        waiting = (
            key for key in self._baselines if key not in results.worked and (key in counting or self._is_due(key))
        )
        states = {id(state): state for state in self._baselines.values()}
        by_state = defaultdict(list)
        for key in waiting:
            by_state[id(self._baselines[key])].append(key)
        return ImportRecord(
            state=self._state,
            working=tuple(sorted(results.worked)),
            failures=failures,
            earlier=tuple(Baseline(states[each], tuple(keys)) for each, keys in by_state.items()),
            sought=tuple(sorted(results.sought)),
            reach_digest=reach_digest(results.sought, self._inventory, self._state),
            providers=self._providers,
            never_worked=tuple(key for key in failures if key not in counting),
            accepted=tuple(key for key in self._record.accepted if key in self._imports and key not in results.worked),
            has_errors=bool(counting),
        )

    def _what_still_holds(self) -> Results:
        record = self._record
        if record.reach_digest != reach_digest(record.sought, self._inventory, self._state):
            return Results()
        held = Results(set(record.working), dict(record.failures), sought=set(record.sought))
        held.forget(key for key in held.tried if key not in self._imports and not self._is_lazy_name(key))
        if record.state != self._state:  # nothing says which packages the test uses
            held.forget([TEST_KEY])
        return held

    def _lazy_modules(self) -> list[str]:
        return [key for key, each in self._imports.items() if each.has_names_to_try and key not in self._frameworks]

    def _is_a_frameworks(self, key: str) -> bool:
        return self._results.fails_in(key, self._frameworks)

    def _is_lazy_name(self, key: str) -> bool:
        module = self._imports.get(key.partition(":")[0])
        return key not in self._imports and module is not None and module.has_names_to_try

    def _is_due(self, key: str) -> bool:
        """Whether an import that has worked is still to be tried, in this run or a later one."""
        is_unlisted = self._is_lazy_name(key) and key.partition(":")[0] not in self._results.listed
        return key in self._imports or is_unlisted or key in self._results.unchecked

    def _counts(self, key: str) -> bool:
        """Whether its failure is an error: it has worked, the user asks for it, or it confirms a suspicion."""
        each = self._imports.get(key)
        if key in self._record.accepted:
            return False
        if key in self._baselines or (each and each.is_wanted):
            return True
        package = self._inventory.modules.provider(key) if each and each.has_names_to_try else None
        return package is not None and package.name in self._suspects and key not in self._record.never_worked

    def _failures_that_count(self) -> list[str]:
        """In the order of the imports, with the lazy names and then the test last."""
        few = {key for keys in self._few_failing_names().values() for key in keys}
        in_order = dict.fromkeys([*(key for key in self._imports if key != TEST_KEY), *self._results.failed])
        return [key for key in in_order if key in self._results.failed and self._counts(key) and key not in few]

    def _few_failing_names(self) -> dict[str, list[str]]:
        """By module, the lazy names that have stopped working, where they are only a few."""
        known = Counter(key.partition(":")[0] for key in self._baselines if self._is_lazy_name(key))
        failing = defaultdict(list)
        for key in self._results.failed:
            if key in self._baselines and self._is_lazy_name(key):
                failing[key.partition(":")[0]].append(key)
        return {
            module: keys
            for module, keys in failing.items()
            if len(keys) <= max(_FEW_NAMES, _FEW_SHARE * known[module]) and len(keys) < known[module]
        }

    @cached_property
    def _providers(self) -> dict[str, str]:
        """The package of each module that the imports ask for. A module that is gone keeps the one that it had."""
        packages, sought = self._inventory.packages, {*self._results.sought, *self._record.sought}
        modules = (m for wheel in packages.wheels.values() for m in wheel.modules if m.partition(".")[0] in sought)
        now = {module: package.name for module in modules if (package := self._inventory.modules.provider(module))}
        return {
            module: name for module, name in self._record.providers.items() if module.partition(".")[0] in sought
        } | now

    def _casualty(self, key: str) -> Casualty:
        module, _, name = key.partition(":")
        tried = self._imports.get(key) or Import(module, name, Origin.PUBLIC_NAME)
        clues = Clues(self._results.failed[key], self._inventory, self._providers)
        package = None if key == TEST_KEY else self._inventory.modules.provider(tried.dotted)
        if tried.file:  # the user may mend it there
            self._inventory.disk.note(tried.file)
        good, has_worked = self._baselines.get(key) or self._last_quiet, key in self._baselines
        blame = clues.blame(good, self._state, package, anything=key == TEST_KEY) if good else Blame()
        # Without a baseline it may have failed all along, so only a change that it points at is blamed.
        return Casualty(tried, clues, package, blame if has_worked or blame.is_sure else Blame(), good, has_worked)

    def _cleared(self) -> set[str]:
        """The suspects that import, or that did not before the change either."""
        harmless = {*self._results.worked, *(key for key in self._results.failed if not self._counts(key))}
        packages = self._inventory.packages
        wheels = {packages.manager_of(wheel).name: wheel for wheel in packages.wheels.values()}
        modules = {name: wheels[name].public_modules for name in self._suspects if name in wheels}
        # One with nothing to import is cleared once the others have had their say.
        return {name for name in self._suspects if harmless and harmless.issuperset(modules.get(name, ()))}

    def _notes(self) -> Iterator[Finding]:
        results = self._results
        if unchecked := [key for key in results.unchecked if self._counts(key)]:
            what = say.THE_TEST() if unchecked[0] == TEST_KEY else unchecked[0].replace(":", ".")
            what = common.AND_MORE(first=what, count=len(unchecked) - 1) if unchecked[1:] else what
            yield Finding.note(Kind.CHECK_FAILED, say.NOT_CHECKED(what=what), results.unchecked[unchecked[0]])
        for module, keys in self._few_failing_names().items():
            message = say.FEW_NAMES(len(keys), names=listing((key.partition(":")[2] for key in keys), 2), module=module)
            yield Finding.note(Kind.IMPORT_FAILED, message, verbatim(results.failed[keys[0]].error))
        idle = [key for key in self._imports if key in results.failed and not self._counts(key)]
        if idle := [key for key in idle if not self._is_a_frameworks(key)]:
            names = {key: say.THE_TEST() if key == TEST_KEY else self._imports[key].dotted for key in idle}
            errors = (say.FAILS_WITH(what=names[key], error=results.failed[key].error) for key in idle)
            yield Finding.note(Kind.IMPORT_FAILED, say.NO_ALARM(len(idle), names=listing(names.values(), 3)), *errors)
        if unread := self._inventory.project.sources.unread:
            message = say.PROJECT_UNREAD(len(unread), count=len(unread))
            yield Finding.note(Kind.PROJECT_UNREAD, message, say.UNREAD_FILES(files=listing(unread)))
