"""Where any of several changes could have broken an import, find on throwaway copies which have to go back."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.errors import CanaryError
from cudacanary.inventory.inventory import Inventory
from cudacanary.model.baselines import Baselines
from cudacanary.model.culprits import PackageRef
from cudacanary.model.finding import Finding
from cudacanary.model.fix import Fix
from cudacanary.model.remedies import PutBack
from cudacanary.model.report import EnvironmentReport
from cudacanary.remedies.put_back import put_back
from cudacanary.repair.rehearsal.throwaway import Original, pip_or_else_uv, throwaway_copy
from cudacanary.sentences import repair as say
from cudacanary.sentences.lists import listing
from cudacanary.sentences.message import Message
from cudacanary.system.children import run_child
from cudacanary.system.folders import Folders

T = TypeVar("T")
_INSTALL_LIMIT_S = 3600


def smallest_part(items: Sequence[T], is_enough: Callable[[Sequence[T]], bool], given: Sequence[T] = ()) -> list[T]:
    """A part of `items` that is enough with `given`, and from which none can be left out. All of them must be enough.

    It halves them, so one culprit among n takes about 2 log n trials at most.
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
    progress: Callable[[Message], None]

    def smallest_fix(self) -> tuple[list[PackageRef], Fix]:
        """The packages that have to go back, and the fix that does it. Raises CanaryError."""
        outcomes: dict[frozenset[PackageRef], bool] = {}

        def is_enough(packages: Sequence[PackageRef]) -> bool:
            if frozenset(packages) not in outcomes:
                outcomes[frozenset(packages)] = self._mends_copy(packages)
            return outcomes[frozenset(packages)]

        needed = smallest_part(self.remedy.packages, is_enough)
        if not is_enough(needed):
            raise CanaryError(say.NONE_IS_ENOUGH())
        return needed, self._fix(needed, self.original.inventory())

    def _fix(self, packages: Sequence[PackageRef], inventory: Inventory) -> Fix:
        changed = inventory.packages.changed_since(self.remedy.state)  # in a copy, they lie in another folder
        return put_back([changed[each.name] for each in packages], self.remedy.state, inventory).as_fix(inventory)

    def _mends_copy(self, packages: Sequence[PackageRef]) -> bool:
        self.progress(say.TRYING_WITHOUT(packages=listing(each.name for each in packages)))
        with throwaway_copy(self.original, self.folders, pip_or_else_uv) as copy:
            for command in self._fix(packages, copy.setting.inventory()).commands:
                if run_child(command.argv, _INSTALL_LIMIT_S, variables=copy.variables, folder=Path.cwd()).status != 0:
                    return False
            after = copy.diagnose(replace(self.baselines, proof=None)).report
        others = [error.cause for error in self.report.errors if error is not self.finding]
        is_conclusive = after.is_complete and (after.imports_passed or bool(after.errors))
        return is_conclusive and all(any(cause.includes(error.cause) for cause in others) for error in after.errors)
