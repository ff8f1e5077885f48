"""One diagnosis from end to end: inventory, checks, probes, remedies, report."""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from cudacanary.checks.facts import Facts
from cudacanary.diagnosis.file_checks import check_files
from cudacanary.diagnosis.merge import merged
from cudacanary.diagnosis.result import Diagnosis
from cudacanary.diagnosis.summary import Summary
from cudacanary.frameworks.registry import find_builds, recipes_for
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.environment.locate import is_away
from cudacanary.inventory.inventory import Inventory, take_inventory
from cudacanary.inventory.nvidia.driver import Driver
from cudacanary.inventory.variables.activation import with_own
from cudacanary.model.finding import Finding, Severity
from cudacanary.model.kinds import Kind
from cudacanary.model.past import Past
from cudacanary.model.policy import Policy
from cudacanary.model.report import EnvironmentReport, Outcome, Probe, Status, status_of, timestamp
from cudacanary.probes.driver_helper import asking_driver
from cudacanary.probes.session import ProbeSession
from cudacanary.probes.weighing import Weighing
from cudacanary.sentences import diagnosis as say
from cudacanary.sentences.lists import listing
from cudacanary.sentences.message import Message, verbatim
from cudacanary.system.disk import Disk
from cudacanary.system.host import Host, Variables

# These choose among the GPUs, and cannot make a process load anything.
_DEVICE_VARIABLES = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")


def diagnose(
    environment: Environment,
    variables: Variables,
    host: Host,
    past: Past,
    policy: Policy,
    progress: Callable[[Message], None] = lambda _: None,
) -> Diagnosis:
    progress(say.READING())
    inventory = take_inventory(environment, variables, host, run_scripts=policy.may_run_code, own=policy.variables)
    builds = find_builds(inventory)
    helper_variables = _for_the_drivers_helper(inventory, variables, policy)
    with asking_driver(helper_variables) if builds else contextlib.nullcontext(Driver) as ask_driver:
        checked = check_files(inventory, builds, past, ask_driver, helper_variables)
        driver = ask_driver()

    skipped = policy.no_probe_because
    if any(finding.kind is Kind.PYTHON_MISSING for finding in checked.findings):
        skipped = say.PYTHON_CANNOT_START()
    session = None if skipped else ProbeSession(inventory, driver, progress)
    weighing = Weighing(
        checked.findings if builds else [_no_framework(inventory)], checked.snapshot, past.proof, session
    )
    if session and any(build.cuda for build in builds):
        weighing.findings += session.failing_gpus()
    frameworks = []
    for build in builds:
        summary = checked.summaries.get(build.name, Summary())
        probe = weighing.weigh(build, summary.prelude, summary.imports) or Probe(Outcome.SKIPPED, verbatim(skipped))
        frameworks.append(replace(build.report(probe), libraries=summary.libraries, add_ons=summary.add_ons))

    findings = _worst_first(with_fixes(weighing.findings, inventory, checked.facts))
    findings = _worst_first(replace(f, severity=Severity.NOTE) if f.kind in policy.muted else f for f in findings)
    report = EnvironmentReport(
        name=environment.name,
        prefix=str(environment.prefix),
        id=environment.id,
        status=status_of(findings, (framework.probe for framework in frameworks)),
        checked_at=timestamp(),
        frameworks=tuple(frameworks),
        findings=tuple(merged(findings)),
    )
    return Diagnosis(
        report,
        driver.machine,
        checked.snapshot,
        inventory.disk.footprint,
        proof=weighing.proof if session else None,
        retry_later=bool(session and session.retry_later),
    )


def diagnose_absent(id: str) -> Diagnosis:
    """The diagnosis of an environment that is not there. Its footprint is where a new one would first show."""
    disk, path = Disk(), Path(id)
    for part in (path, path / "lib", path / "Lib", path / "conda-meta"):
        disk.note(part)
    gone = Finding.note(Kind.ENVIRONMENT_GONE, say.GONE())
    if is_away(id):
        gone = Finding.note(Kind.ENVIRONMENT_AWAY, say.AWAY())
    report = EnvironmentReport(path.name, id, id, Status.UNVERIFIED, timestamp(), findings=(gone,))
    return Diagnosis(report, footprint=disk.footprint)


def with_fixes(findings: list[Finding], inventory: Inventory, facts: Mapping[str, Facts]) -> list[Finding]:
    """The findings, each with the planner's fix for its remedy."""
    if not any(finding.remedy for finding in findings):
        return findings
    from cudacanary.remedies.planner import fix_for  # a healthy environment has no use for it

    planned = []
    for finding in findings:
        try:
            fix = fix_for(finding.remedy, inventory, facts.get(finding.framework or "")) if finding.remedy else None
            planned.append(replace(finding, fix=fix))
        except Exception as error:  # the finding stands without its fix
            planned += [finding, Finding.note(Kind.CHECK_FAILED, say.NO_FIX(id=finding.kind), verbatim(repr(error)))]
    return planned


def _worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: list(Severity).index(finding.severity))


def _for_the_drivers_helper(inventory: Inventory, variables: Variables, policy: Policy) -> Variables:
    """The variables to ask the driver with. Activation can set LD_PRELOAD and its like, which would run its code."""
    if policy.may_run_code:
        return inventory.variables
    harmless = {name: inventory.variables[name] for name in _DEVICE_VARIABLES if name in inventory.variables}
    return with_own(variables, policy.variables, inventory.host) | harmless


def _no_framework(inventory: Inventory) -> Finding:
    frameworks = listing((recipe.label for recipe in recipes_for(inventory.host)), 6)
    detail = say.NO_SITE_PACKAGES(frameworks=frameworks)
    if inventory.sites:
        detail = say.LOOKED_IN(frameworks=frameworks, folders=listing((site.path for site in inventory.sites), 6))
    return Finding.note(Kind.NO_FRAMEWORK, say.NO_FRAMEWORK(), detail)
