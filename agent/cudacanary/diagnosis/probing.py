"""The part of a diagnosis that runs the environment's code, or reuses the results of an earlier run."""

from collections.abc import Callable, Iterable

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.diagnosis.examination import Checked, Examination
from cudacanary.diagnosis.summary import Summary
from cudacanary.frameworks.recipe import Build
from cudacanary.messages import Message, say, verbatim
from cudacanary.model.baselines import Baselines, Proof
from cudacanary.model.finding import Finding, Kind, Trait
from cudacanary.model.imports import ImportRecord
from cudacanary.model.policy import Policy
from cudacanary.model.report import Outcome, Probe
from cudacanary.probes.gpus import Gpus, unsupported_extra_gpus
from cudacanary.probes.imports.suite import ImportSuite
from cudacanary.probes.session import EarlierPackages, ProbeSession
from cudacanary.probes.smoke.suite import SmokeSuite, offer
from cudacanary.probes.weighing import Weighing


class Probed(Struct, frozen=True):
    findings: list[Finding]
    frameworks: dict[str, Probe]
    imports: Probe | None = None
    proof: Proof | None = None
    import_record: ImportRecord | None = None
    retry_later: bool = False
    is_cut_short: bool = False
    smoke: Probe | None = None
    smoke_offer: tuple[str, ...] = ()
    tested: tuple[str, ...] = ()


def has_imports_to_test(examination: Examination, baselines: Baselines, policy: Policy) -> bool:
    is_for_gpu = any(build.cuda or not build.recipe.cpu_build_is_incidental for build in examination.builds)
    return is_for_gpu or bool(
        policy.imports or policy.test or policy.allows_smoke_runs or baselines.imports.last_working
    )


def probe(
    examination: Examination,
    baselines: Baselines,
    policy: Policy,
    progress: Callable[[Message], None],
    earlier: EarlierPackages | None,
) -> Probed:
    """Run the probes. The import tests go first, since a broken import is what users most want to hear about."""
    checked, builds, skipped = examination.checked, examination.builds, policy.no_probe_because
    if any(finding.kind is Kind.PYTHON_MISSING for finding in checked.findings):
        return Probed(checked.findings, _all_skipped(builds, say("its Python cannot start")))
    session = None if skipped else _session(examination, baselines, progress)
    needs_gpu = policy.is_retry and not baselines.imports.has_errors
    if session and needs_gpu and session.gpus.fit and (busy := session.idle_gpu()[1]):
        findings = _without_probes(examination, baselines, hold_back=True)
        return Probed(findings, _all_skipped(builds, busy), retry_later=True)
    suite = _import_suite(examination, baselines, policy, will_run=session is not None)
    if suite and session:
        suite.run(session, earlier)
        if suite.is_cut_short:
            findings = _without_probes(examination, baselines, hold_back=True)
            frameworks = _all_skipped(builds, say("a failing import is reported first"))
            return Probed(suite.weigh(findings), frameworks, suite.outcome(), None, suite.record(), is_cut_short=True)
    if not session:
        findings = _without_probes(examination, baselines, hold_back=policy.probes_follow)
        findings = suite.weigh(findings) if suite else findings
        if any(record.regression for record in baselines.imports.programs.values()):
            findings += _smoke_suite(examination, baselines, policy).findings(findings)
        return Probed(findings, _all_skipped(builds, verbatim(skipped)))
    imported = suite.working_modules if suite else ()
    weighing = Weighing(checked.findings, checked.snapshot, baselines.proof, session, imported)
    if any(build.cuda for build in builds):
        weighing.findings += session.gpus.failures()
    results = {build.name: result for build in builds if (result := _weigh(weighing, build, checked))}
    if not suite:
        return Probed(weighing.findings, results, proof=weighing.proof, retry_later=session.retry_later)
    suite.run_own_test(session, earlier)
    findings = suite.weigh(weighing.findings)
    probed = Probed(findings, results, suite.outcome(), weighing.proof, suite.record(), tested=tuple(suite.passed()))
    if policy.allows_smoke_runs:
        probed = _with_smoke_runs(probed, _smoke_suite(examination, baselines, policy), session, earlier)
    elif policy.smoke is None and (commands := offer(examination.inventory)):
        probed = replace(probed, smoke=Probe(Outcome.SKIPPED, say("none is allowed yet")), smoke_offer=commands)
    return replace(probed, retry_later=session.retry_later)


def _smoke_suite(examination: Examination, baselines: Baselines, policy: Policy) -> SmokeSuite:
    return SmokeSuite(examination.inventory, policy, baselines.imports.programs, examination.checked.snapshot)


def _with_smoke_runs(
    probed: Probed, suite: SmokeSuite, session: ProbeSession, earlier: EarlierPackages | None
) -> Probed:
    is_cut_short = suite.run(session, earlier, [finding for finding in probed.findings if finding.is_error])
    return replace(
        probed,
        findings=[*probed.findings, *suite.findings(probed.findings)],
        import_record=probed.import_record and replace(probed.import_record, programs=suite.records),
        is_cut_short=is_cut_short,
        smoke=suite.outcome(),
        tested=(*probed.tested, *suite.passed()),
    )


def _session(examination: Examination, baselines: Baselines, progress: Callable[[Message], None]) -> ProbeSession:
    inventory, driver, checked = examination.inventory, examination.driver, examination.checked
    gpus = Gpus(driver, inventory.variables, unsupported_extra_gpus(driver, checked.findings), progress)
    records = baselines.proof.libraries.values() if baselines.proof else ()
    proven = [record.passed_as for record in records if record.passed_as]
    return ProbeSession(inventory, gpus, checked.has_gpu, examination.launch_variables, progress, proven=proven)


def _import_suite(
    examination: Examination, baselines: Baselines, policy: Policy, *, will_run: bool
) -> ImportSuite | None:
    """Create the import suite, or return None if it has nothing to report, which keeps a files-only check quick."""
    checked = examination.checked
    predictions = (f for f in checked.findings if f.is_alarm and f.kind.has(Trait.SETTLED_BY_IMPORT))
    suspects = {victim for finding in predictions for victim in finding.victims}
    record = baselines.imports
    is_needed = will_run or record.has_errors or record.loaded_first or (suspects and record.working)
    if not is_needed or not has_imports_to_test(examination, baselines, policy):
        return None
    add_ons = {add_on.name for summary in checked.summaries.values() for add_on in summary.add_ons}
    inventory, builds, replayed = examination.inventory, examination.builds, checked.facts.values()
    return ImportSuite(inventory, builds, policy, baselines, checked.snapshot, add_ons, suspects, replayed)


def _without_probes(examination: Examination, baselines: Baselines, *, hold_back: bool) -> list[Finding]:
    checked = examination.checked
    weighing = Weighing(checked.findings, checked.snapshot, baselines.proof, None)
    for build in examination.builds:
        _weigh(weighing, build, checked)
    if hold_back:
        weighing.hold_back(add_on for summary in checked.summaries.values() for add_on in summary.imports)
    return weighing.findings


def _weigh(weighing: Weighing, build: Build, checked: Checked) -> Probe | None:
    summary = checked.summaries.get(build.name, Summary())
    return weighing.weigh(build, summary.prelude, summary.imports, summary.library_tests)


def _all_skipped(builds: Iterable[Build], reason: Message) -> dict[str, Probe]:
    return {build.name: Probe(Outcome.SKIPPED, reason) for build in builds}
