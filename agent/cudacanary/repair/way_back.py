"""Choose the state that a rollback returns to, and plan the way there with whatever files are kept."""

import contextlib
from typing import NamedTuple

from cudacanary.diagnosis.result import Diagnosis
from cudacanary.errors import CanaryError
from cudacanary.history.kept.keeping import Keeping
from cudacanary.history.store import History
from cudacanary.inventory.inventory import Inventory
from cudacanary.remedies.rollback import Rollback, RollbackPlanner
from cudacanary.remedies.safety import Unsafe
from cudacanary.repair.undo.kept_packages import KeptPackages
from cudacanary.repair.undo.restoration import Restoration
from cudacanary.sentences import repair as say
from cudacanary.sentences.lists import paragraph


class WayBack(NamedTuple):
    plan: Rollback
    restoration: Restoration | None
    """The part of the plan that kept files carry out."""


def way_back(now: Diagnosis, inventory: Inventory, history: History, keeping: Keeping) -> WayBack:
    """Raises CanaryError."""
    environment = inventory.environment
    baselines = history.baselines(environment.id)
    imported = set(baselines.imports.providers.values())
    if not (baseline := baselines.for_errors(now.snapshot, now.report.errors)):
        raise CanaryError(say.NEVER_WORKED(name=environment.name))
    good, kept = baseline.snapshot, None
    with contextlib.suppress(CanaryError):  # the packages can still be downloaded
        numbering = keeping.store().numbering()
        if keeping.limit and (
            states := list(filter(None, map(numbering.state, numbering.good_numbers(baseline.number))))
        ):
            kept = KeptPackages(keeping, good, states)
    try:
        plan = RollbackPlanner(good, now.snapshot, now.report.errors, inventory, imported, kept).plan()
    except Unsafe as unsafe:
        raise CanaryError(paragraph([unsafe.message, say.UNCHANGED(name=environment.name)])) from unsafe
    uses_kept = plan.from_kept or plan.removed
    return WayBack(plan, kept.restoration(plan.from_kept, plan.removed) if kept and uses_kept else None)
