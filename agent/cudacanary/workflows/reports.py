"""Gather what is known of the environments and the hardware, without a diagnosis."""

import contextlib

from msgspec.structs import replace

from cudacanary.discovery.known import KnownEnvironment
from cudacanary.errors import CanaryError
from cudacanary.frameworks.builds import find_builds
from cudacanary.inventory.environment.locate import environment_at
from cudacanary.inventory.nvidia.driver import Driver, combined, driver_from_version, gpu_from_name
from cudacanary.messages import say
from cudacanary.model.finding import Finding, Kind
from cudacanary.model.report import EnvironmentReport, Outcome, Probe, Status
from cudacanary.model.snapshot import Snapshot
from cudacanary.probes.gpus import asking_driver
from cudacanary.system.settings import as_path
from cudacanary.workflows.context import Context


def known_reports(context: Context) -> list[EnvironmentReport]:
    """Return the running agent's report on each known environment, or else one that only names its frameworks."""
    from_agent = context.agents_report
    latest = {report.id: report for report in from_agent.environments if from_agent.agent and from_agent.agent.running}
    reports = []
    for known in context.known():
        report = latest.get(known.id) or unchecked_report(known, context)
        if report.is_for_gpu or known.named:
            reports.append(replace(report, source=known.source, needs_adding=known.needs_adding(context.settings)))
    return reports


def unchecked_report(known: KnownEnvironment, context: Context) -> EnvironmentReport:
    environment = environment_at(as_path(known.id))
    inventory = environment and context.inventory(known)
    probe = Probe(Outcome.SKIPPED, say("`list` runs no test"))
    frameworks = tuple(build.report(probe) for build in find_builds(inventory)) if inventory else ()
    note = Finding.note(Kind.NOT_CHECKED, say("The agent has no result for it; `cudacanary check` gives one"))
    return EnvironmentReport(
        known.name, str(known.prefix), known.id, Status.UNVERIFIED, frameworks=frameworks, findings=(note,)
    )


def with_packages(report: EnvironmentReport, snapshot: Snapshot) -> EnvironmentReport:
    """Add the Python and package versions, which `compare` and bug reports need."""
    return replace(report, python=snapshot.python or None, packages=snapshot.versions)


def with_stored_packages(context: Context, report: EnvironmentReport) -> EnvironmentReport:
    """Add the versions from the history, if that can be read."""
    with contextlib.suppress(CanaryError):
        if snapshot := context.history.snapshot(report.id):
            return with_packages(report, snapshot)
    return report


def described_hardware(context: Context, gpu: str | None, driver: str | None) -> Driver:
    """Return the hardware that --gpu and --driver describe. An omitted option defaults to this machine's."""
    devices = None if gpu is None else (gpu_from_name(gpu),)
    given = None if driver is None else driver_from_version(driver)
    if devices and given:
        return combined(given, devices)
    with asking_driver(context.variables) as ask:
        own = ask()
    return combined(given or own, devices or tuple(own.usable) or own.devices)
