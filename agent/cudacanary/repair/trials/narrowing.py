"""Find out on a throwaway copy which of several changed packages must be reverted to fix an import."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.errors import CanaryError
from cudacanary.inventory.inventory import Inventory
from cudacanary.messages import Message, listing, say
from cudacanary.model.baselines import Baselines
from cudacanary.model.culprits import PackageRef
from cudacanary.model.finding import Finding
from cudacanary.model.fix import Fix
from cudacanary.model.remedies import PutBack
from cudacanary.model.report import EnvironmentReport
from cudacanary.remedies.going_back import plan_return
from cudacanary.repair.steps import KeptPackages, Steps
from cudacanary.repair.trials.trial_copy import Original, TrialCopy, pip_or_else_uv, trial_copy
from cudacanary.system.files.folders import Folders
from cudacanary.system.processes.children import run_child

T = TypeVar("T")
_TIME_LIMIT_S = 3600


def smallest_part(items: Sequence[T], is_enough: Callable[[Sequence[T]], bool], given: Sequence[T] = ()) -> list[T]:
    """Return a minimal subset of `items` that is enough together with `given`. The whole of `items` must be enough.

    This bisects, so finding one culprit among n takes at most about 2 log n trials.
    """
    if len(items) == 1:
        return list(items)
    first, second = items[: len(items) // 2], items[len(items) // 2 :]
    for half in (first, second):
        if is_enough([*given, *half]):
            return smallest_part(half, is_enough, given)
    of_first = smallest_part(first, is_enough, [*given, *second])
    return [*of_first, *smallest_part(second, is_enough, [*given, *of_first])]


class Narrowing(Struct, frozen=True):
    original: Original
    folders: Folders
    baselines: Baselines
    report: EnvironmentReport
    finding: Finding
    remedy: PutBack
    kept: KeptPackages | None
    progress: Callable[[Message], None]

    def smallest_fix(self) -> tuple[list[PackageRef], Fix]:
        """Return the packages that must be reverted, and the fix that reverts them. Raises CanaryError."""
        inventory = self.original.inventory()
        outcomes: dict[frozenset[PackageRef], bool] = {}
        files = self.kept.present if self.kept else None
        with trial_copy(self.original, self.folders, pip_or_else_uv, files=files) as copy:

            def is_enough(packages: Sequence[PackageRef]) -> bool:
                if frozenset(packages) not in outcomes:
                    self.progress(say("with {packages} put back", packages=listing(each.name for each in packages)))
                    outcomes[frozenset(packages)] = self._put_back(packages, inventory, copy) and self._is_fixed(copy)
                return outcomes[frozenset(packages)]

            needed = smallest_part(self.remedy.packages, is_enough)
            if not is_enough(needed):
                raise CanaryError(say("on the copy, putting all of them back did not fix it"))
        return needed, self._fix(needed, inventory)

    def _fix(self, packages: Sequence[PackageRef], inventory: Inventory) -> Fix:
        changed = inventory.packages.changed_since(self.remedy.state)  # a copy has them in another folder
        return plan_return(self.remedy.state, [changed[each.name] for each in packages], inventory).as_fix(inventory)

    def _put_back(self, packages: Sequence[PackageRef], inventory: Inventory, copy: TrialCopy) -> bool:
        """Reset the copy to the original with these packages reverted, and return whether that succeeded."""
        if restoration := Steps.of_fix(self._fix(packages, inventory), inventory, self.kept).restoration:
            copy.move_to(restoration.target, restoration.pool)
            return True
        copy.move_to(copy.original_files)
        commands = self._fix(packages, copy.setting.inventory()).commands
        runs = (run_child(each.argv, _TIME_LIMIT_S, variables=copy.variables, folder=Path.cwd()) for each in commands)
        return copy.install(lambda: all(done.status == 0 for done in runs))

    def _is_fixed(self, copy: TrialCopy) -> bool:
        after = copy.diagnose(replace(self.baselines, proof=None)).report
        others = [error.cause for error in self.report.errors if error is not self.finding]
        is_conclusive = after.is_complete and (after.imports_passed or bool(after.errors))
        return is_conclusive and all(any(cause.includes(error.cause) for cause in others) for error in after.errors)
