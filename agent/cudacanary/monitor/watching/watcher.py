"""Watch folders non-recursively. An event only says which owners' footprints may have changed."""

import contextlib
import logging
import os
from collections import defaultdict
from collections.abc import Callable, Mapping

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

from cudacanary.messages import Message, say
from cudacanary.monitor.watching.poller import FOLDER_LIMIT, Poller
from cudacanary.monitor.watching.targets import ANY_CODE, PACKAGE_FOLDERS, WatchTarget, choose
from cudacanary.system.files.disk import may_be_code, stamp_of

_log = logging.getLogger(__name__)
# Each watch costs a thread. The rest are polled.
WATCH_LIMIT = 88
_EVENTS: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileDeletedEvent,
    events.FileMovedEvent,
    events.FileClosedEvent,
    events.DirCreatedEvent,
    events.DirDeletedEvent,
    events.DirMovedEvent,
    events.EventsLostEvent,
]


class Watcher(events.FileSystemEventHandler):
    def __init__(self, on_change: Callable[[set[str]], None], *, polls: bool) -> None:
        """Start a thread that calls `on_change` with the affected owners. With `polls`, no folder is held open."""
        self._polls = polls
        self.problem: Message | None = None
        """Why some folder that should be watched is not."""
        self._on_change = on_change
        self._observer = Observer()
        self._observer.start()
        self._watches: dict[str, tuple[ObservedWatch, int | None]] = {}
        self._dead: set[str] = set()
        self._owners: dict[str, list[tuple[str | None, str]]] = {}
        self._poller = Poller(lambda folder: on_change({owner for _, owner in self._owners.get(folder, ())}))

    def close(self) -> None:
        self._observer.stop()
        self._poller.close()

    def revive(self) -> bool:
        """Replace the watchdog threads that died of an exception. Return whether the watches must be set again."""
        dead = {emitter.watch.path for emitter in list(self._observer.emitters) if not emitter.is_alive()}
        if not self._observer.is_alive():
            with contextlib.suppress(OSError):
                self._observer.unschedule_all()
            self._observer, self._watches = Observer(), {}
            self._observer.start()
            return True
        self._dead |= dead
        return bool(dead)

    def watch(self, wanted: Mapping[str, list[WatchTarget]]) -> None:
        owners = defaultdict(list)
        for owner, owned in wanted.items():
            for folder, name in owned:
                owners[folder].append((name, owner))
        self._owners = dict(owners)
        watches = 0 if self._polls else WATCH_LIMIT
        in_turn = choose(wanted, watches + FOLDER_LIMIT)
        chosen, polled = in_turn[:watches], in_turn[watches:]
        # Poll package folders quickly, to see an install almost as soon as a watch would. On Windows that is too slow.
        quick = [] if self._polls else [folder for folder in polled if folder.endswith(PACKAGE_FOLDERS)]
        self._poller.poll({folder: tuple({name for name, _ in owners[folder]}) for folder in polled}, quick)
        for folder, (watch, inode) in list(self._watches.items()):
            # A watch on a folder that was deleted or replaced stays silent for ever.
            if folder not in chosen or folder in self._dead or _inode(folder) != inode:
                self._dead.discard(folder)
                del self._watches[folder]
                with contextlib.suppress(KeyError, OSError):
                    self._observer.unschedule(watch)
        self.problem = None
        for folder in chosen:
            if folder not in self._watches:
                self._start(folder)

    def _start(self, folder: str) -> None:
        inode = _inode(folder)
        try:
            self._watches[folder] = self._observer.schedule(self, folder, event_filter=_EVENTS), inode
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            pass
        except OSError as error:
            self.problem = say("cannot watch folders ({reason}), so it polls them", reason=error.strerror or error)

    def dispatch(self, event: events.FileSystemEvent) -> None:
        try:
            self.on_any_event(event)
        except Exception:  # it would end the observer's thread
            _log.exception("cannot handle a file event")
            self._notify_all()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        owners = self._owners
        if isinstance(event, events.EventsLostEvent):
            self._notify_all()
            return
        affected = set()
        for path in map(os.fsdecode, filter(None, (event.src_path, event.dest_path))):
            folder, name = os.path.split(path)
            matching = [None, name, *([ANY_CODE] if may_be_code(name, is_folder=event.is_directory) else [])]
            affected |= {owner for wanted, owner in owners.get(folder, ()) if wanted in matching}
            if path in owners:
                self._dead.add(path)
                affected |= {owner for _, owner in owners[path]}
        if affected:
            self._on_change(affected)

    def _notify_all(self) -> None:
        self._on_change({owner for owners in self._owners.values() for _, owner in owners})


def _inode(folder: str) -> int | None:
    return stamp.inode if (stamp := stamp_of(folder)) else None
