"""Poll the folders that cannot be watched, and those that are left over once every watch is in use."""

import os
import threading
import time
from collections.abc import Callable, Collection, Mapping

from cudacanary.monitor.watching.targets import ANY_CODE
from cudacanary.system.files.disk import code_listing, entries_of, glance, stamp_of

POLL_S, QUICK_POLL_S = 2.0, 0.5
FOLDER_LIMIT = 4000
"""Polling this many folders takes some milliseconds. The agent's timer covers the rest."""

Names = Collection[str | None]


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
