"""One diagnosis from end to end: inventory, checks, probes, remedies, report."""

from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from cudacanary.diagnosis.examination import examine
from cudacanary.diagnosis.findings import merged, most_pressing_first, with_fixes, worst_first
from cudacanary.diagnosis.locks import lock_findings
from cudacanary.diagnosis.probing import has_imports_to_test, probe
from cudacanary.diagnosis.result import Diagnosis
from cudacanary.diagnosis.summary import Summary
from cudacanary.diagnosis.unused import soften_unused
from cudacanary.frameworks.registry import recipes_for
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.environment.locate import identity_of, is_in_the_cloud, is_on_missing_drive
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.driver import Driver
from cudacanary.inventory.project.holds import read_holds
from cudacanary.messages import Message, listing, say
from cudacanary.model.baselines import Baselines
from cudacanary.model.changes import changes_between
from cudacanary.model.finding import Finding, Kind, Observation
from cudacanary.model.policy import Policy
from cudacanary.model.report import EnvironmentReport, Status, status_of, timestamp
from cudacanary.model.snapshot import Snapshot, digest_of
from cudacanary.probes.session import EarlierPackages
from cudacanary.probes.smoke.programs import is_being_worked_on
from cudacanary.system.files.disk import Disk
from cudacanary.system.host import Host, Variables


def diagnose(
    environment: Environment,
    variables: Variables,
    host: Host,
    baselines: Baselines,
    policy: Policy,
    progress: Callable[[Message], None] = lambda _: None,
    described: Driver | None = None,
    earlier: EarlierPackages | None = None,
) -> Diagnosis:
    """Diagnose an environment.

    With `described`, check its files against that driver and GPU, not this machine's. With `earlier`, a new failure is
    tried on the packages that last worked before a change gets the blame.
    """
    progress(say("reading its libraries"))
    examination = examine(environment, variables, host, baselines, policy, described)
    inventory, checked = examination.inventory, examination.checked
    probed = probe(examination, baselines, policy, progress, earlier)
    findings = with_fixes(probed.findings, inventory, checked.facts) + list(examination.of_launch_files)
    findings += lock_findings(inventory, checked.snapshot, baselines.known_sets)
    softened = soften_unused(findings, examination, baselines, policy.imports)
    findings = worst_first(
        f.observed(Observation.MUTED) if f.kind in policy.muted else f for f in worst_first(softened.findings)
    )
    if not examination.builds and not any(finding.is_error for finding in findings):
        findings.append(_no_framework(inventory))
    frameworks, snapshot = [], replace(checked.snapshot, unproven=tuple(softened.unproven))
    for build in examination.builds:
        summary, plain = checked.summaries.get(build.name, Summary()), build.report(probed.frameworks[build.name])
        incidental = plain.incidental or build.name in softened.incidental
        frameworks.append(replace(plain, libraries=summary.libraries, add_ons=summary.add_ons, incidental=incidental))
    report = EnvironmentReport(
        name=environment.name,
        prefix=str(environment.prefix),
        id=environment.id,
        # One framework's pass does not make up for a postponed test.
        status=status_of(findings, () if probed.retry_later else probed.frameworks.values()),
        checked_at=timestamp(),
        frameworks=tuple(frameworks),
        findings=tuple(most_pressing_first(merged(findings), inventory, baselines.alarms_before(snapshot))),
        imports=probed.imports,
        smoke=probed.smoke,
        smoke_offer=probed.smoke_offer,
        tested=probed.tested,
        holds=read_holds(inventory.hold_files),
    )
    is_own_fault = report.errors and all(Observation.FAILED_BEFORE in error.observations for error in report.errors)
    if not is_own_fault and (good := baselines.for_errors(snapshot, report.errors)):
        changes = changes_between(good.snapshot, snapshot, report.findings)
        report = replace(report, changes=changes, compared_with=good.number)
    has_imports = has_imports_to_test(examination, baselines, policy)
    all_variables = (inventory.variables, *examination.launch_variables)
    situation = _situation(inventory, snapshot, policy) if has_imports else None
    is_conclusive = report.is_complete and not (probed.retry_later or probed.is_cut_short)
    return Diagnosis(
        report,
        examination.driver.machine,
        snapshot,
        inventory.disk.footprint,
        proof=probed.proof and replace(probed.proof, situation=situation if is_conclusive else None),
        retry_later=probed.retry_later,
        import_record=probed.import_record,
        has_imports=has_imports,
        is_provisional=probed.is_cut_short or (policy.probes_follow and (has_imports or bool(frameworks))),
        installs_digest=_installs_digest(inventory),
        birth=identity_of(environment),
        variables_digest=digest_of([sorted(each.items()) for each in all_variables]),
        situation=situation,
        project=str(inventory.project.folder) if inventory.project.folder else None,
        is_project_active=bool(report.smoke_offer) and is_being_worked_on(inventory.project),
    )


def diagnose_absent(id: str) -> Diagnosis:
    """Diagnose a missing environment. The footprint covers the paths where a new one would first appear."""
    disk, path = Disk(), Path(id)
    for part in (path, path / "lib", path / "Lib", path / "conda-meta"):
        disk.note(part)
    gone = Finding.note(Kind.ENVIRONMENT_GONE, say("This environment no longer exists"))
    if is_on_missing_drive(id):
        gone = Finding.note(Kind.ENVIRONMENT_AWAY, say("This environment is gone, or its drive is not mounted"))
    elif is_in_the_cloud(path):
        message = say("Its files are online only, and only `cudacanary check` downloads them to check them")
        gone = Finding.note(Kind.ENVIRONMENT_AWAY, message)
    report = EnvironmentReport(path.name, id, id, Status.UNVERIFIED, timestamp(), findings=(gone,))
    return Diagnosis(report, footprint=disk.footprint)


def is_still_current(
    diagnosis: Diagnosis,
    environment: Environment,
    variables: Variables,
    host: Host,
    baselines: Baselines,
    policy: Policy,
) -> bool:
    """Check whether a diagnosis is still valid. A file that has changed since may be irrelevant to it."""
    if not diagnosis.footprint.moved():
        return True
    if diagnosis.report.errors:
        return False
    now = examine(environment, variables, host, baselines, policy, None)
    is_same = now.checked.snapshot.digest == diagnosis.snapshot.digest
    return is_same and _installs_digest(now.inventory) == diagnosis.installs_digest


def _installs_digest(inventory: Inventory) -> str:
    return digest_of([(package.name, package.installed_at) for package in inventory.packages.all])


def _situation(inventory: Inventory, snapshot: Snapshot, policy: Policy) -> str:
    libraries = [(each.path, each.size) for each in snapshot.libraries.values()]
    tests = [policy.imports, policy.test, policy.smoke, policy.muted]
    return digest_of([replace(snapshot, libraries={}).digest, libraries, tests, inventory.project.digest])


def _no_framework(inventory: Inventory) -> Finding:
    frameworks = listing((recipe.label for recipe in recipes_for(inventory.host)), 6)
    detail = say("Looked for {frameworks} in its site-packages, which does not exist.", frameworks=frameworks)
    if inventory.sites:
        folders = listing((site.path for site in inventory.sites), 6)
        detail = say("Looked for {frameworks} in {folders}.", frameworks=frameworks, folders=folders)
    return Finding.note(Kind.NO_FRAMEWORK, say("No GPU framework is installed here"), detail)
