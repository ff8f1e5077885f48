"""Choose the folders to watch, watch them non-recursively, and poll those that cannot be watched.

An event only says which owners' footprints may have changed.
"""

import contextlib
import logging
import os
import stat
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

from cudacanary.inventory.nvidia.catalog import component_of
from cudacanary.messages import Message, say
from cudacanary.system.files.disk import Footprint, code_listing, entries_of, glance, may_be_code, real_path, stamp_of

WatchTarget = tuple[str, str | None]
"""A real folder and the name in it that matters: one name, ANY_CODE, or None for every name."""
ANY_CODE = "/code"
PACKAGE_FOLDERS = ("site-packages", "dist-packages")
POLL_S, QUICK_POLL_S = 2.0, 0.5
FOLDER_LIMIT = 4000
"""Polling this many folders takes some milliseconds. The agent's timer covers the rest."""

Names = Collection[str | None]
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


def watch_targets(footprint: Footprint, within: Path | None = None) -> list[WatchTarget]:
    """Return the targets to watch for a footprint, the most important first.

    Renaming a folder above a watch raises no event, so inside `within` those folders are watched too.
    """
    direct: list[WatchTarget] = []
    indirect: list[WatchTarget] = []
    for text, stamp in footprint.stamps.items():
        path = Path(text)
        if stamp and stat.S_ISDIR(stamp.mode):
            direct.append((os.path.realpath(path), ANY_CODE if text in footprint.code_listings else None))
            indirect += _by_parent(path)
        else:
            direct += _by_parent(path)
            direct += _by_parent(real_path(path))
        for step in (path, *path.parents):
            if os.path.islink(step):
                direct += _by_parent(step)
            elif within and step.is_relative_to(within):
                indirect += _by_parent(step)
    # Package folders come first: installers write there, and each environment may get only one watch.
    root = within or "/"
    direct.sort(key=lambda pair: not (pair[0].endswith(PACKAGE_FOLDERS) and Path(pair[0]).is_relative_to(root)))
    return list(dict.fromkeys(direct + indirect))


def key_folders(footprint: Footprint, prefix: Path) -> Iterator[Path]:
    """Yield the few folders worth polling every two seconds: where installers write, and where DLLs load from."""
    for path in (Path(path) for path, stamp in footprint.stamps.items() if stamp):
        if path.name in (*PACKAGE_FOLDERS, "conda-meta"):
            yield path
        elif path.suffix.lower() == ".dll" and component_of(path.name) and not path.is_relative_to(prefix):
            yield path.parent


def within_limit(*footprints: Footprint, limit: int) -> list[WatchTarget]:
    """Return the targets in at most `limit` folders, taken from each footprint in turn. Existing paths come first."""
    wanted = {}
    for number, footprint in enumerate(footprints):
        stamps = sorted(footprint.stamps.items(), key=lambda item: item[1] is None)[: 8 * limit]
        wanted[str(number)] = watch_targets(Footprint(dict(stamps), footprint.code_listings))
    chosen = set(choose(wanted, limit))
    return [target for owned in wanted.values() for target in owned if target[0] in chosen]


def choose(wanted: Mapping[str, list[WatchTarget]], limit: int) -> list[str]:
    """Return the folders for at most `limit` watches, taken from each owner in turn."""
    ranked: list[tuple[int, str]] = []
    for owned in wanted.values():
        ranked += enumerate(dict.fromkeys(folder for folder, _ in owned))
    return list(dict.fromkeys(folder for _, folder in sorted(ranked, key=lambda pair: pair[0])))[:limit]


def _by_parent(path: Path) -> Iterator[WatchTarget]:
    """Yield the target that watches a path from its nearest existing ancestor."""
    for child in (path, *path.parents):
        if child != child.parent and os.path.isdir(child.parent):
            yield os.path.realpath(child.parent), child.name
            return


class Poller:
    def __init__(self, on_change: Callable[[str], None]) -> None:
        """Start the polling thread, which calls `on_change` with each folder that changed."""
        self._on_change = on_change
        self._folders: Mapping[str, _Folder] = {}
        self._quick: Collection[str] = ()
        self._has_work, self._closed = threading.Event(), threading.Event()
        threading.Thread(target=self._run, name="poller", daemon=True).start()

    def poll(self, wanted: Mapping[str, Names], quick: Collection[str]) -> None:
        """Set the folders to poll and the names that matter in each. Folders in `quick` are polled more often."""
        self._quick = quick
        # Replaced whole, so the thread needs no lock.
        self._folders = {path: self._folders.get(path) or _Folder(path, names) for path, names in wanted.items()}
        for path, names in wanted.items():
            self._folders[path].names = names
        if wanted:
            self._has_work.set()
        else:
            self._has_work.clear()

    def close(self) -> None:
        self._closed.set()
        self._has_work.set()

    def _run(self) -> None:
        all_due = time.monotonic() + POLL_S
        while self._has_work.wait() and not self._closed.wait(QUICK_POLL_S if self._quick else POLL_S):
            due = self._quick
            if not due or time.monotonic() >= all_due:
                due, all_due = self._folders.keys(), time.monotonic() + POLL_S
            for path in due:
                if (folder := self._folders.get(path)) and folder.has_changed():
                    self._on_change(path)


class _Folder:
    __slots__ = ("_contents", "_modified", "_path", "names")

    def __init__(self, path: str, names: Names) -> None:
        self._path, self.names = path, names
        self._modified = self._read_time()
        self._contents = self._read_contents()

    def has_changed(self) -> bool:
        """Return whether a watched name changed. The folder's time alone would trigger on every unrelated write."""
        if (modified := self._read_time()) == self._modified:
            return False
        self._modified, before = modified, self._contents
        self._contents = self._read_contents()
        return self._contents != before

    def _read_time(self) -> int | None:
        if seen := glance(self._path):
            return seen[0]
        try:
            return os.stat(self._path).st_mtime_ns
        except OSError:
            return None

    def _read_contents(self) -> int:
        def fingerprint(name: str | None) -> object:
            if name == ANY_CODE:
                return code_listing(entries_of(self._path))
            return name, stamp_of(os.path.join(self._path, name) if name else self._path)

        return hash(frozenset(map(fingerprint, self.names)))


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
