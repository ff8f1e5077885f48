"""Which footprints have moved.

File events raise a suspicion, a timer catches what no watch covers, and a look decides.
"""

from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from cudacanary.discovery.known import KnownEnvironment
from cudacanary.messages import Message
from cudacanary.monitor.watching.targets import WatchTarget, telling_folders, watch_targets
from cudacanary.monitor.watching.watcher import Watcher
from cudacanary.system.files.disk import Footprint

TIMER_S, POLLING_TIMER_S = 60.0, 2.0
# However many events come, footprints are compared no more often than this.
_COMPARE_S = 0.2


class ChangeDetector:
    """Keeps a footprint and its watches for each owner: an environment, or anything else with a name."""

    def __init__(self, on_event: Callable[[set[str]], None], *, polls: bool) -> None:
        """`on_event` gets the owners that an event concerns, on another thread.

        With `polls`, nothing is watched, and only a footprint's most telling folders are polled.
        """
        self._watcher, self._polls = Watcher(on_event, polls=polls), polls
        self._footprints: dict[str, Footprint] = {}
        self._targets: dict[str, list[WatchTarget]] = {}
        self._suspects: set[str] = set()
        self._compare_at = 0.0

    @property
    def problem(self) -> Message | None:
        return self._watcher.problem

    @property
    def timer_s(self) -> float:
        return POLLING_TIMER_S if self.problem else TIMER_S

    @property
    def due(self) -> float | None:
        """When `moved` next has something to compare."""
        return self._compare_at if self._suspects else None

    def watch(self, owner: str, targets: Callable[[], list[WatchTarget]], polled: Iterable[str | Path] = ()) -> None:
        """Where it polls, it looks at the files and folders in `polled` in place of the targets."""
        self._targets[owner] = [(str(path), None) for path in polled] if self._polls else targets()
        self._watcher.watch(self._targets)

    def follow(self, environment: KnownEnvironment, footprint: Footprint) -> None:
        self._footprints[environment.id] = footprint
        prefix = environment.prefix
        self.watch(environment.id, lambda: watch_targets(footprint, prefix), telling_folders(footprint, prefix))

    def keep_only(self, environments: Collection[str]) -> None:
        for id in self._footprints.keys() - environments:
            del self._footprints[id], self._targets[id]

    def suspect(self, environments: Iterable[str]) -> None:
        self._suspects.update(self._footprints.keys() & environments)

    def moved(self, now: float) -> list[str]:
        """The suspected environments whose footprints have moved."""
        if not self._suspects or now < self._compare_at:
            return []
        suspects, self._suspects, self._compare_at = self._suspects, set(), now + _COMPARE_S
        return [id for id, footprint in self._footprints.items() if id in suspects and footprint.moved()]

    def revive(self) -> bool:
        """Set the watches again if some have died. Returns whether they had, and so may have missed a change."""
        if has_died := self._watcher.revive():
            self._watcher.watch(self._targets)
        return has_died

    def close(self) -> None:
        self._watcher.close()
