"""Test each set of packages that an upgrade tries, as `try` does, and say what a failure points at."""

from msgspec.structs import replace

from cudacanary.diagnosis.result import Diagnosis
from cudacanary.errors import CanaryError
from cudacanary.frameworks.registry import recipes
from cudacanary.installers.resolving import InstallerRefused
from cudacanary.messages import Message, listing, paragraph, say
from cudacanary.model.baselines import Baselines
from cudacanary.model.finding import Finding, Kind, Severity
from cudacanary.model.remedies import Advice, Either
from cudacanary.model.report import Outcome
from cudacanary.repair.trials.forecast import Forecast, after_passing
from cudacanary.repair.upgrade.resolvers import Resolver
from cudacanary.repair.upgrade.search import Failure, Installed, Limits, versions_named_in


class CopyBench:
    def __init__(self, resolver: Resolver, baselines: Baselines) -> None:
        """Test the copy as it starts, since every trial is compared with that. Raises CanaryError."""
        self._resolver, self._copy = resolver, resolver.copy
        self.start = self._conclusive(self._copy.diagnose(replace(baselines, proof=None)))
        self._baselines = after_passing(self.start, baselines)
        self._passed = {_key(self._versions()): self.start}
        # A trial needs only its first failure.
        self._copy.setting = replace(self._copy.setting, policy=replace(self._copy.setting.policy, in_a_hurry=True))

    @property
    def result(self) -> Diagnosis:
        """The diagnosis of what the copy has now, which must have passed."""
        return self._passed[_key(self._versions())]

    def install(self, limits: Limits) -> Installed:
        try:
            self._resolver.install(limits)
        except InstallerRefused as error:
            versions = versions_named_in(error.output, self.start.snapshot.versions)
            reason = say("it cannot be installed: {reason}", reason=error.message)
            return Installed(versions, Failure(reason, tuple(versions)))
        return Installed(self._versions())

    def test(self) -> Failure | None:
        now = self._copy.diagnose(self._baselines)
        forecast = Forecast(now.report, now.machine, self.start.report.alarms)
        alarms = [*forecast.new(Severity.ERROR), *forecast.new(Severity.WARNING)]
        if finding := next((each for each in alarms if each.kind is not Kind.LOCK_DIFFERS), None):
            return Failure(_reason(finding), _suspects(finding, now), _way_forward(finding))
        for name, cuda in self.start.snapshot.frameworks.items():  # the finding for this may be muted
            if cuda and not now.snapshot.frameworks.get(name):
                return Failure(say("that {name} has no CUDA", name=name), _parts_of(name, now))
        # A program that passed, and now meets the fence or fails for an unknown cause, has not been tested.
        if lost := [name for name in self.start.report.tested if name not in self._conclusive(now).report.tested]:
            notes = (each.message for each in now.report.findings if each.kind is Kind.RUN_FAILED)
            return Failure(next(notes, say("{name} could not be tested", name=lost[0])))
        self._passed[_key(self._versions())] = now
        return None

    def _conclusive(self, diagnosis: Diagnosis) -> Diagnosis:
        report = diagnosis.report
        if report.errors or (report.is_complete and not diagnosis.retry_later):
            return diagnosis
        reasons = [detail for each in report.findings if each.kind is Kind.CHECK_FAILED for detail in each.details]
        reasons += [each.probe.detail for each in report.frameworks if each.probe.outcome is Outcome.SKIPPED]
        raise CanaryError(say("it cannot be tested now: {reason}", reason=next(iter(reasons), say("unknown"))))

    def _versions(self) -> dict[str, str]:
        return {package.name: package.version for package in self._copy.setting.inventory().packages.visible}


def _key(versions: dict[str, str]) -> frozenset[tuple[str, str]]:
    return frozenset(versions.items())


def _reason(finding: Finding) -> Message:
    """Return what went wrong. The search finds the culprit itself, so a list of all that has changed would mislead."""
    if finding.kind is Kind.RUN_DIFFERS and len(finding.culprits) > 1:
        return say("{name} no longer runs as it did", name=listing(finding.victims))
    return finding.heading


def _suspects(finding: Finding, now: Diagnosis) -> tuple[str, ...]:
    return tuple(finding.blamed_packages) or _parts_of(finding.framework or "", now)


def _parts_of(framework: str, now: Diagnosis) -> tuple[str, ...]:
    own = [recipe for recipe in recipes() if recipe.name == framework]
    return tuple(name for name in now.snapshot.versions if any(recipe.is_own(name) for recipe in own))


def _way_forward(finding: Finding) -> Message | None:
    """Return the change to the user's code that would suit the release, or else what that code does with it."""
    if isinstance(finding.remedy, Either) and isinstance(finding.remedy.second, Advice):
        return finding.remedy.second.message if finding.kind is Kind.USE_FAILED else None
    if finding.kind is Kind.RUN_DIFFERS:
        return paragraph(finding.details[:3])
    return finding.details[0] if finding.kind is Kind.RUN_FAILED else None
