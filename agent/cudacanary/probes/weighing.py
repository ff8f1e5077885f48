"""Weigh what the probes see, and have seen, against what the checks predicted."""

import re
from collections.abc import Callable
from dataclasses import replace

from cudacanary.checks.summary import AddOnImport, Summary
from cudacanary.frameworks.recipe import Build
from cudacanary.model.past import Proof
from cudacanary.model.report import Finding, Fix, Probe, Severity, Step
from cudacanary.probes.framework_run import Trial
from cudacanary.probes.session import ProbeSession

_FAILURES = {
    Step.IMPORT: "fails to import",
    Step.LIBRARIES: "cannot start cuDNN",
    Step.GPU: "fails on the GPU",
}
# An add-on can fail to import for reasons of its own, which are none of our business. These are ours.
_MISFIT = re.compile(
    r"undefined symbol|operator \S+ does not exist|different CUDA|DLL load failed|WinError 12[67]|^Python crashed"
    r"|lib(torch|c10|tensorflow|cu(?!da\.so)|nv(?!idia))\S*: cannot open"
)
_ABOUT_LOADING = ("add-on-mismatch", "executable-stack")


class Weighing:
    def __init__(
        self, findings: list[Finding], digest: str, earlier: Proof | None, session: ProbeSession | None
    ) -> None:
        """Without a session nothing is run, and only the earlier proof counts."""
        self.findings = list(findings)
        self._earlier, self._session = earlier or Proof(""), session
        self._same_state = self._earlier.digest == digest
        self.proof = Proof(digest, dict(self._earlier.passed) if self._same_state else {})

    def weigh(self, build: Build, summary: Summary) -> Probe | None:
        trial, probe, passed = None, None, self.proof.passed
        if self._session:
            predicted = {finding.id for finding in self.findings if finding.framework == build.name}
            trial, probe = self._session.try_build(build, summary.prelude, predicted)
            if trial.failed or len(trial.passed) > len(passed.get(build.name, ())):
                passed[build.name] = trial.passed  # a step that is merely skipped takes no proof away
        self._disprove(lambda finding: finding.framework == build.name and finding.step in passed.get(build.name, ()))
        if trial and trial.failed:
            self._record_failure(build, trial, trial.failed)
        for add_on in summary.imports:
            self._weigh_add_on(build, add_on, can_import=bool(trial and Step.IMPORT in trial.passed))
        return probe

    def _weigh_add_on(self, build: Build, add_on: AddOnImport, *, can_import: bool) -> None:
        """It is imported only after it or its framework changed, or to test a prediction."""
        predictions = [f for f in self.findings if f.id in _ABOUT_LOADING and add_on.package in f.culprits]
        has_loaded = self._earlier.add_ons.get(add_on.package) == str(build) and (self._same_state or not predictions)
        if not has_loaded:
            if not self._session or not can_import:
                return
            trial = self._session.try_add_on(add_on, build)
            if trial.failed:
                self._record_add_on_failure(build, add_on, trial, predictions)
                return
        self.proof.add_ons[add_on.package] = str(build)
        self._disprove(predictions.__contains__)

    def _disprove(self, is_disproved: Callable[[Finding], bool]) -> None:
        for finding in [f for f in self.findings if f.severity is not Severity.NOTE and is_disproved(f)]:
            self._amend(finding, Severity.NOTE, "A real run got past this without failing.")

    def _record_failure(self, build: Build, trial: Trial, step: Step) -> None:
        """A failure joins the finding that predicted it. Only one that nothing predicted stands alone."""
        words = f"{build.name} {_FAILURES[step]}: {trial.error}"
        ours = [f for f in self.findings if f.framework == build.name and not f.id.startswith("add-on-")]
        later = list(Step)[list(Step).index(step) + 1 :]
        errors = [f for f in ours if f.severity is Severity.ERROR and f.step not in later]
        risks = [f for f in ours if f.severity is Severity.WARNING and f.step is step]
        named = [f for f in ours if f.id.startswith(("requirement-", "compiler-")) and _is_named(f, trial)]
        if cause := next(iter(errors + risks + named), None):
            self._amend(cause, Severity.ERROR, f"In a real run, {words}")
            return
        fix = Fix(f"Undo what changed since it last worked. Failing that, reinstall {build}.")
        detail = "\n".join(filter(None, [trial.error, trial.detail]))
        self.findings.insert(0, Finding("probe-failed", Severity.ERROR, words, detail, (str(build),), fix, build.name))

    def _record_add_on_failure(
        self, build: Build, add_on: AddOnImport, trial: Trial, predictions: list[Finding]
    ) -> None:
        words, is_misfit = f"{add_on.package} fails to import: {trial.error}", _MISFIT.search(trial.error)
        if predictions:
            self._amend(
                predictions[0], Severity.ERROR if is_misfit else predictions[0].severity, f"In a real run, {words}"
            )
        elif not any(add_on.package in finding.culprits for finding in self.findings):
            fix = Fix(f"Install a {add_on.package.split()[0]} that was built for {build}.") if is_misfit else Fix("")
            severity = Severity.ERROR if is_misfit else Severity.NOTE
            self.findings.append(
                Finding("add-on-failed", severity, words, trial.detail, (add_on.package,), fix, build.name)
            )

    def _amend(self, finding: Finding, severity: Severity, line: str) -> None:
        amended = replace(finding, severity=severity, detail=f"{finding.detail}\n{line}".strip())
        self.findings[self.findings.index(finding)] = amended


def _is_named(finding: Finding, trial: Trial) -> bool:
    """Whether the error, or the file that raised it, mentions the finding's first culprit."""
    name = finding.culprits[0].split()[0].replace("-", "_") if finding.culprits else ""
    return bool(name) and bool(re.search(rf"(?i)\b{re.escape(name)}\b", f"{trial.error} {trial.detail}"))
