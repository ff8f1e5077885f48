"""Inventory, checks and probes into one report."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from cudacanary.checks.merge import merged
from cudacanary.checks.summary import Summary
from cudacanary.diagnosis.file_checks import examine, find_builds
from cudacanary.diagnosis.result import Diagnosis
from cudacanary.frameworks import recipes_for
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.environment.locate import is_away
from cudacanary.inventory.inventory import Inventory, take_inventory
from cudacanary.inventory.nvidia.driver import Driver
from cudacanary.inventory.variables.activation import with_own
from cudacanary.model.past import Past
from cudacanary.model.policy import Policy
from cudacanary.model.report import (
    EnvironmentReport,
    Finding,
    Outcome,
    Probe,
    Severity,
    Status,
    status_of,
    timestamp,
)
from cudacanary.probes.driver_helper import asking_driver
from cudacanary.probes.session import ProbeSession
from cudacanary.probes.weighing import Weighing
from cudacanary.system.footprint import Footprint
from cudacanary.system.host import Host, Variables
from cudacanary.text import listing


def diagnose(
    environment: Environment,
    variables: Variables,
    host: Host,
    past: Past,
    policy: Policy,
    progress: Callable[[str], None] = lambda _: None,
) -> Diagnosis:
    progress("reading its libraries")
    inventory = take_inventory(environment, variables, host, run_scripts=policy.run_scripts, own=policy.variables)
    copies = find_builds(inventory)
    builds = [build for build, *_ in copies]
    driver_variables = inventory.variables if policy.trusted else with_own(variables, policy.variables, host)
    with asking_driver(driver_variables) if builds else contextlib.nullcontext(Driver) as ask_driver:
        examination = examine(inventory, copies, ask_driver, past)
        driver = ask_driver()
    findings = examination.findings or ([] if builds else [_no_framework(inventory)])

    skipped = "its Python cannot start" if any(f.id == "python-missing" for f in findings) else policy.no_probe_because
    session = ProbeSession(inventory, driver, progress)
    weighing = Weighing(findings, examination.snapshot.digest, past.proof, None if skipped else session)
    if not skipped and any(build.cuda for build in builds):
        weighing.findings += session.driver_findings()
    frameworks = []
    for build in builds:
        summary = examination.summaries.get(build.name, Summary())
        probe = weighing.weigh(build, summary) or Probe(Outcome.SKIPPED, skipped or "")
        frameworks.append(replace(build.report(probe), libraries=summary.libraries, add_ons=summary.add_ons))

    findings = [replace(f, severity=Severity.NOTE) if f.id in policy.muted else f for f in weighing.findings]
    findings.sort(key=lambda finding: list(Severity).index(finding.severity))
    report = EnvironmentReport(
        environment.name,
        str(environment.prefix),
        environment.id,
        status_of(findings, (framework.probe for framework in frameworks)),
        timestamp(),
        tuple(frameworks),
        findings=tuple(merged(findings)),
    )
    proof = None if skipped else weighing.proof
    return Diagnosis(report, driver.machine, examination.snapshot, inventory.footprint, proof, session.retry_later)


def diagnose_absent(id: str) -> Diagnosis:
    """For an environment that was deleted. Its footprint is where a new one would first show."""
    footprint, path = Footprint(), Path(id)
    for part in (path, path / "lib", path / "Lib", path / "conda-meta"):
        footprint.note(part)
    gone = Finding("environment-gone", Severity.NOTE, "This environment no longer exists")
    if is_away(id):
        gone = Finding("environment-away", Severity.NOTE, "This environment is gone, or its drive is not mounted")
    report = EnvironmentReport(path.name, id, id, Status.UNVERIFIED, timestamp(), findings=(gone,))
    return Diagnosis(report, footprint=footprint)


def _no_framework(inventory: Inventory) -> Finding:
    places = listing((str(site.path) for site in inventory.sites), 6) or "its site-packages, which does not exist"
    detail = f"Looked for {listing((recipe.label for recipe in recipes_for(inventory.host)), 6)} in {places}."
    return Finding("no-framework", Severity.NOTE, "No GPU framework is installed here", detail)
