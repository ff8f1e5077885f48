"""What a framework is compared with while something else in its environment stays broken."""

from collections.abc import Iterable

from cudacanary.model.kinds import Area
from cudacanary.model.report import EnvironmentReport, FrameworkReport, Outcome
from cudacanary.model.snapshot import Snapshot


def baselines(states: Iterable[tuple[EnvironmentReport, Snapshot]], last_good: Snapshot | None) -> dict[str, Snapshot]:
    """For each framework, the latest state in which it worked. `states` are those since `last_good`, newest first."""
    whole: dict[str, Snapshot] = {}
    but_for_add_ons: dict[str, Snapshot] = {}
    for report, snapshot in states:
        if not report.is_complete:
            continue
        for framework in filter(_loads, report.frameworks):
            name = framework.name
            errors = [e for e in report.errors if e.framework in (None, name) and e.kind.area is not Area.PROJECT]
            if not errors and name not in whole:
                whole[name] = snapshot
            elif name not in but_for_add_ons and errors and all(e.kind.area is Area.ADD_ON for e in errors):
                but_for_add_ons[name] = snapshot.without({add_on.name for add_on in framework.add_ons})
    # A state in which the add-ons worked too is the better one, however old.
    proven = last_good.frameworks if last_good else {}
    return {name: state for name, state in but_for_add_ons.items() if name not in proven} | whole


def _loads(framework: FrameworkReport) -> bool:
    """Whether its libraries load. Its findings do not tell: a cause that hits several is listed for the first only."""
    return framework.probe.outcome is not Outcome.FAILED and not any(row.problem for row in framework.libraries)
