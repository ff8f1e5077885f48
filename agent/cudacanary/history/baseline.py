"""What a framework is compared with while something else in its environment stays broken."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from cudacanary.model.report import EnvironmentReport, FrameworkReport, Outcome
from cudacanary.model.snapshot import Snapshot


def baselines(
    states: Iterable[tuple[EnvironmentReport, Callable[[], Snapshot]]], last_good: Snapshot | None
) -> dict[str, Snapshot]:
    """For each framework, the latest state in which it worked. `states` are those since `last_good`, newest first."""
    whole: dict[str, Snapshot] = {}
    but_for_add_ons: dict[str, Snapshot] = {}
    for report, snapshot in states:
        for framework in filter(_loads, report.frameworks):
            name = framework.name
            errors = [error for error in report.errors if error.framework in (None, name)]
            if not errors and name not in whole:
                whole[name] = snapshot()
            elif name not in but_for_add_ons and errors and all(error.id.startswith("add-on-") for error in errors):
                but_for_add_ons[name] = _without_add_ons(snapshot(), framework)
    # A state in which the add-ons worked too is the better one, however old.
    proven = last_good.frameworks if last_good else {}
    return {name: state for name, state in but_for_add_ons.items() if name not in proven} | whole


def _loads(framework: FrameworkReport) -> bool:
    """A cause that hits several frameworks has a finding for only the first."""
    return framework.probe.outcome is not Outcome.FAILED and not any(row.problem for row in framework.libraries)


def _without_add_ons(snapshot: Snapshot, framework: FrameworkReport) -> Snapshot:
    names = {add_on.partition(" ")[0] for add_on in framework.add_ons}
    return replace(
        snapshot,
        wheels={name: version for name, version in snapshot.wheels.items() if name not in names},
        conda={name: build for name, build in snapshot.conda.items() if name not in names},
    )
