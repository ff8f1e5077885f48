"""Compare current and earlier probe results with what the checks predicted."""

import re
from collections.abc import Collection, Iterable

from msgspec.structs import replace

from cudacanary.frameworks.libraries import TESTED
from cudacanary.frameworks.recipe import Build, Recipe
from cudacanary.messages import Message, Sentence, listing, say
from cudacanary.model.baselines import LibraryRecord, Proof
from cudacanary.model.culprits import GpuRef, PackageRef
from cudacanary.model.finding import Area, Evidence, Finding, Kind, Observation, Severity, Step, Trait
from cudacanary.model.remedies import Advice, FirstOf, MatchAddOn, Remedy, Restore, RestoreFramework
from cudacanary.model.report import Probe
from cudacanary.model.snapshot import Snapshot
from cudacanary.probes.session import AddOnImport, Failure, LibraryTest, ProbeSession, Trial
from cudacanary.tracebacks.reading import has_symptom

_FAILURES = {
    Step.IMPORT: Sentence("{subject} fails to import: {error}"),
    Step.LIBRARIES: Sentence("{subject} cannot start cuDNN: {error}"),
    Step.GPU: Sentence("{subject} fails on the GPU: {error}"),
}
NEVER_USED_GPU = say("It is not known to have used the GPU here, and only its GPU work needs this.")
_RUN_PASSED = say("A real run got past this without failing.")


class Weighing:
    """The findings of one diagnosis, as each framework's run confirms them, disproves them or adds to them."""

    def __init__(
        self,
        findings: Iterable[Finding],
        state: Snapshot,
        earlier: Proof | None,
        session: ProbeSession | None,
        imported: Collection[str] = (),
    ) -> None:
        """Without a session, only `earlier` counts and nothing is run. `imported` are modules known to work."""
        self.findings, self._imported = list(findings), imported
        self._earlier, self._session = earlier or Proof(""), session
        self._same_stack = self._earlier.holds_for(state)
        passed = dict(self._earlier.passed) if self._same_stack else {}
        ran_on = dict(self._earlier.ran_on) if self._same_stack else {}
        without_kernels, libraries = self._earlier.without_kernels, dict(self._earlier.libraries)
        self.proof = Proof(state.digest, passed, {}, state.stack_digest, without_kernels, ran_on, libraries)
        self._stack_digest = state.stack_digest

    def weigh(
        self, build: Build, prelude: str | None, add_ons: Iterable[AddOnImport], tests: Iterable[LibraryTest] = ()
    ) -> Probe | None:
        trial, probe, passed, ran_on = Trial(), None, self.proof.passed, self.proof.ran_on
        if self._session:
            predicted = [finding for finding in self.findings if finding.framework == build.name]
            trial, probe = self._session.try_build(build, prelude, predicted)
            if trial.failure or len(trial.passed) > len(passed.get(build.name, ())):
                passed[build.name] = trial.passed  # a skipped step keeps its earlier pass
            if trial.failure:
                ran_on.pop(build.name, None)
            elif trial.gpu:
                ran_on[build.name] = tuple(dict.fromkeys([*ran_on.get(build.name, ()), trial.gpu]))
        got_past = [f for f in self.findings if f.framework == build.name and f.step in passed.get(build.name, ())]
        self._disprove([f for f in got_past if _gpus_in(f) <= set(ran_on.get(build.name, ()))], _RUN_PASSED)
        if trial.failure:
            self._add_failure(build, trial.failure)
        for add_on in add_ons:
            self._weigh_add_on(build, add_on, can_import=Step.IMPORT in trial.passed)
        if not (self._session and probe and trial.gpu):
            return probe
        if build.name in TESTED:
            self.proof.libraries[build.name] = LibraryRecord(str(build.ref))
        if proven := [test.package.name for test in tests if self._computes(test, build, self._session)]:
            detail = say("{detail}, and so is the work of {names}", detail=probe.detail, names=listing(proven, 8))
            return replace(probe, detail=detail)
        return probe

    def _computes(self, test: LibraryTest, build: Build, session: ProbeSession) -> bool:
        """Return whether a library computes on the GPU. Its test runs once for each stack, until it passes."""
        package, alarms = test.package, [f for f in self.findings if f.is_alarm and test.package in f.culprits]
        digest = f"{self._stack_digest} {test.files_digest}"
        if (record := self.proof.libraries.get(test.module)) and record.digest == digest and not record.is_failing:
            return True
        if any(alarm.is_error for alarm in alarms):
            return False
        trial = session.try_library(test, build)
        if Step.GPU in trial.passed:
            self.proof.libraries[test.module] = LibraryRecord(str(package), digest)
        elif trial.outdated:
            message = say("Could not check {package} on the GPU: the test does not fit this release", package=package)
            self.findings.append(Finding.note(Kind.GPU_WORK_FAILED, message, trial.outdated))
        elif trial.failure and trial.failure.step is Step.GPU:  # the import tests report a failing import
            advice = say("Install a build of {name} for this GPU and for {build}.", name=package.name, build=build)
            others = FirstOf((RestoreFramework(), MatchAddOn(package), Advice(advice)))
            remedy = Restore((package,)) if test.has_moved else others
            is_used = any(f"{each.dotted}.".startswith(f"{test.module}.") for each in session.inventory.project.imports)
            finding = self._library_failure(test.module, package, trial.failure, remedy, is_used=is_used)
            if alarms and not finding.is_error:
                self._amend(alarms[0], None, say("In a real run, {message}", message=finding.message))
            else:
                self.findings.append(replace(finding, framework=build.name, victims=(package.name,)))
        return Step.GPU in trial.passed

    def _library_failure(
        self, module: str, package: PackageRef, failure: Failure, remedy: Remedy, *, is_used: bool
    ) -> Finding:
        """Build the finding for a library that fails on the GPU. Most also serve CPUs, so it must have worked there."""
        message = _FAILURES[Step.GPU](subject=package, error=failure.error)
        details, evidence = (failure.error, *failure.details), Evidence(raised_in=failure.raised_in)
        finding = Finding(Kind.GPU_WORK_FAILED, Severity.ERROR, message, (package,), remedy, details, evidence)
        record = self.proof.libraries[module] = replace(
            self.proof.libraries.get(module, LibraryRecord()), is_failing=True
        )
        if record.is_accepted:
            return finding.observed(Observation.NOT_NEEDED, say("You have accepted this."))
        if record.passed_as:
            return finding
        return finding.observed(Observation.NEVER_WORKED if is_used else Observation.NOT_NEEDED, NEVER_USED_GPU)

    def _weigh_add_on(self, build: Build, add_on: AddOnImport, *, can_import: bool) -> None:
        """Import an add-on if it or its framework has changed, or to test a prediction."""
        key, name = str(add_on.package), add_on.package.name
        predictions = [f for f in self.findings if f.kind.has(Trait.PREDICTS_A_LOAD) and add_on.package in f.culprits]
        has_loaded = self._earlier.add_ons.get(key) == str(build) and (self._same_stack or not predictions)
        is_imported = not predictions and all(module in self._imported for module in add_on.modules)
        if not has_loaded and not is_imported:
            if not self._session or not can_import:
                return
            trial = self._session.try_add_on(add_on, build, is_suspected=bool(predictions))
            if trial.killed_or_out_of_memory or trial.left_out:
                return
            failure = trial.failure
            if failure and not (failure.step is Step.LATER and self._may_do_without(add_on)):
                self._add_add_on_failure(build, add_on.package, failure, predictions)
                return
            self._note_kernels(name, are_loaded=not failure)
        elif is_imported:
            self._note_kernels(name, are_loaded=True)
        self.proof.add_ons[key] = str(build)
        never_loaded = say("It imports without these files, and has never been seen to load them.")
        self._disprove(predictions, never_loaded if name in self.proof.without_kernels else _RUN_PASSED)

    def hold_back(self, add_ons: Iterable[AddOnImport]) -> None:
        """Downgrade to a warning each error that only the upcoming probes can confirm."""
        doubtful = [add_on.package for add_on in add_ons if self._may_do_without(add_on)]
        for number, finding in enumerate(self.findings):
            is_load = finding.kind.has(Trait.PREDICTS_A_LOAD) and any(each in finding.culprits for each in doubtful)
            if finding.is_error and (is_load or finding.kind.has(Trait.SETTLED_BY_IMPORT)):
                self.findings[number] = finding.observed(Observation.AWAITS_TEST)

    def _may_do_without(self, add_on: AddOnImport) -> bool:
        """Check whether the add-on may skip its kernels, because it has never been seen to load them."""
        return add_on.accepts_framework and (add_on.is_new or add_on.package.name in self._earlier.without_kernels)

    def _note_kernels(self, name: str, *, are_loaded: bool) -> None:
        others = tuple(other for other in self.proof.without_kernels if other != name)
        self.proof = replace(self.proof, without_kernels=others if are_loaded else (*others, name))

    def _disprove(self, findings: list[Finding], why: Message) -> None:
        for finding in findings:
            if finding.is_alarm:
                self._amend(finding, Observation.DISPROVED, why)

    def _add_failure(self, build: Build, failure: Failure) -> None:
        """Attach a failure to the finding that predicted it, or add a new finding if none did."""
        message = _FAILURES[failure.step](subject=build.name, error=failure.error)
        ours = [f for f in self.findings if f.framework == build.name and f.kind.area is not Area.ADD_ON]
        later = list(Step)[list(Step).index(failure.step) + 1 :]
        errors = [f for f in ours if f.is_error and f.step not in later]
        if failure.step is Step.LIBRARIES:  # PyTorch refuses to start a cuDNN that has dropped the GPU
            errors += [f for f in ours if f.is_error and f.kind is Kind.GPU_UNSUPPORTED]
        risks = [f for f in ours if f.severity is Severity.WARNING and f.step is failure.step]
        named = [f for f in ours if f.kind.area is Area.REQUIREMENT and _mentions(failure, f.culprits[0].name)]
        if causes := errors + risks + named:
            self._amend(causes[0], Observation.CONFIRMED, say("In a real run, {message}", message=message))
            return
        advice = say("Undo what changed since it last worked. Failing that, reinstall {build}.", build=build)
        remedy: Remedy = Advice(advice)
        if build.name in TESTED and failure.step is Step.GPU:
            remedy = FirstOf((RestoreFramework(), remedy))
            finding = self._library_failure(build.name, build.ref, failure, remedy, is_used=True)
            self.findings.insert(0, replace(finding, framework=build.name))
            return
        details, evidence = (failure.error, *failure.details), Evidence(raised_in=failure.raised_in)
        self.findings.insert(
            0, Finding(Kind.PROBE_FAILED, Severity.ERROR, message, (build.ref,), remedy, details, evidence, build.name)
        )

    def _add_add_on_failure(
        self, build: Build, package: PackageRef, failure: Failure, predictions: list[Finding]
    ) -> None:
        message = _FAILURES[Step.IMPORT](subject=package, error=failure.error)
        is_ours = _does_not_fit(failure, build.recipe)
        if predictions:
            detail = say("In a real run, {message}", message=message)
            self._amend(predictions[0], Observation.CONFIRMED if is_ours else None, detail)
        elif not any(package in finding.culprits for finding in self.findings):
            advice = Sentence("Install a {name} that was built for {build}. cudacanary's tables name none.")
            remedy = FirstOf((MatchAddOn(package), Advice(advice(name=package.name, build=build))))
            finding = Finding(
                Kind.ADD_ON_FAILED,
                Severity.ERROR if is_ours else Severity.NOTE,
                message,
                (package,),
                remedy if is_ours else None,
                details=tuple(failure.details),
                evidence=Evidence(raised_in=failure.raised_in),
                framework=build.name,
                victims=(package.name,),
            )
            self.findings.append(finding)

    def _amend(self, finding: Finding, observation: Observation | None, detail: Message) -> None:
        amended = replace(finding, details=(*finding.details, detail))
        self.findings[self.findings.index(finding)] = amended.observed(observation) if observation else amended


def _does_not_fit(failure: Failure, recipe: Recipe) -> bool:
    """Check whether an add-on's import failed because of the framework or CUDA, and not for its own reasons."""
    absent = re.findall(r"(lib[^\s/]+): cannot open", str(failure.error))
    lacks_library = any(recipe.has_library(name) or re.match(r"lib(cu(?!da\.so)|nv(?!idia))", name) for name in absent)
    does_not_link = ("frameworks-symbol", "nccl-symbol", "missing-symbol", "dll-lacks-function", "dll-does-not-load")
    return failure.crashed or lacks_library or has_symptom(failure.error, *does_not_link)


def _mentions(failure: Failure, name: str) -> bool:
    """Check whether the error, or the path of the file that raised it, names a package."""
    text = f"{failure.error} {failure.raised_in or ''} {failure.more}"
    return bool(re.search(rf"(?i)\b{re.escape(name.replace('-', '_'))}\b", text))


def _gpus_in(finding: Finding) -> set[str]:
    """Return the GPUs that a finding is about. A run on another GPU does not disprove the finding."""
    return {culprit.name for culprit in finding.culprits if isinstance(culprit, GpuRef)}
