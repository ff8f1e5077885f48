"""Detect which footprints have changed.

File events, and a timer for unwatched paths, mark a footprint as suspect. A comparison with the disk then decides.
"""

from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from cudacanary.discovery.known import KnownEnvironment
from cudacanary.messages import Message
from cudacanary.monitor.watching.watcher import Watcher, WatchTarget, key_folders, watch_targets
from cudacanary.system.files.disk import Footprint

TIMER_S, POLLING_TIMER_S = 60.0, 2.0
# However many events come, footprints are compared no more often than this.
_COMPARE_S = 0.2


class ChangeDetector:
    """The footprint and watches of each owner. An owner is an environment id or any other name."""

    def __init__(self, on_event: Callable[[set[str]], None], *, polls: bool) -> None:
        """Start watching. `on_event` is called on another thread with the owners that an event affects.

        With `polls`, set no watches and poll only the key folders of each footprint.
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
        """Watch an owner's targets. In polling mode, poll the files and folders in `polled` instead."""
        self._targets[owner] = [(str(path), None) for path in polled] if self._polls else targets()
        self._watcher.watch(self._targets)

    def follow(self, environment: KnownEnvironment, footprint: Footprint) -> None:
        self._footprints[environment.id] = footprint
        prefix = environment.prefix
        self.watch(environment.id, lambda: watch_targets(footprint, prefix), key_folders(footprint, prefix))

    def keep_only(self, environments: Collection[str]) -> None:
        for id in self._footprints.keys() - environments:
            del self._footprints[id], self._targets[id]

    def suspect(self, environments: Iterable[str]) -> None:
        self._suspects.update(self._footprints.keys() & environments)

    def moved(self, now: float) -> list[str]:
        """Return the suspect environments whose footprints have changed."""
        if not self._suspects or now < self._compare_at:
            return []
        suspects, self._suspects, self._compare_at = self._suspects, set(), now + _COMPARE_S
        return [id for id, footprint in self._footprints.items() if id in suspects and footprint.moved()]

    def revive(self) -> bool:
        """Restore any watches that have died. Return whether some had, in which case a change may have been missed."""
        if has_died := self._watcher.revive():
            self._watcher.watch(self._targets)
        return has_died

    def close(self) -> None:
        self._watcher.close()
