"""Follow a new terminal's variables, and tell a real change from what the shell does anew at each start."""

import os
from collections.abc import Sequence

from cudacanary.errors import CanaryError
from cudacanary.inventory.variables.login import login_variables
from cudacanary.system.disk import Disk
from cudacanary.system.footprint import Footprint, stamp_of
from cudacanary.system.host import Host, Variables

# A file that moves during this many starts in a row is not being edited: the shell writes it.
_TELLING_STARTS = 3
_MOST_STARTS = 6


class NewTerminal:
    def __init__(self, host: Host) -> None:
        self.variables: dict[str, str] | None = None
        """The last that could be read."""
        self.problem: CanaryError | None = None
        self.footprint = Footprint()
        self._host = host
        self._written_by_shell: set[str] = set()

    def read(self) -> None:
        readings: list[dict[str, str]] = []
        disturbed = 0
        for _ in range(_MOST_STARTS):
            disk, self.problem = Disk(), None
            try:
                readings.append(login_variables(self._host, dict(os.environ), disk))
            except CanaryError as error:
                self.problem = error
            moved = set(disk.footprint.moved_paths())
            disturbed = 0 if moved <= self._written_by_shell else disturbed + 1
            if disturbed == _TELLING_STARTS:
                self._written_by_shell |= moved
            elif disturbed:  # the edit would pass for something that differs at each start
                readings.clear()
                continue
            if self.problem or len(readings) > 1 or self.variables in (None, *readings):
                break
        anew = {path: stamp_of(path) for path in moved & self._written_by_shell}
        self.footprint = Footprint(disk.footprint.stamps | anew)
        if readings and (self.variables is None or _really_differ(self.variables, readings[-2:], self._host)):
            self.variables = readings[-1]


def _really_differ(known: Variables, readings: Sequence[Variables], host: Host) -> bool:
    """Whether the readings agree with each other on something that `known` lacks.

    They are compared entry by entry, since some tools put a new folder on PATH for each terminal.
    """
    for name in {*known, *readings[0]}:
        before, one, other = (
            each[name].split(host.list_separator) if name in each else [] for each in (known, readings[0], readings[-1])
        )
        if len(one) != len(other):
            continue
        if len(before) != len(one) or any(a == b != old for old, a, b in zip(before, one, other, strict=True)):
            return True
    return False
