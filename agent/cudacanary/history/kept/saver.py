"""Keep an environment's present state, within the limits."""

import contextlib
import shutil

from msgspec import Struct

from cudacanary.errors import CanaryError
from cudacanary.history.kept.index import KeptState
from cudacanary.history.kept.limits import KEEPING_IS_OFF, enforce_limits
from cudacanary.history.kept.manifest import Manifest
from cudacanary.history.kept.ownership import list_files
from cudacanary.history.kept.store import KeptStore, kept_lock
from cudacanary.inventory.environment import Environment
from cudacanary.messages import Sentence, say
from cudacanary.system.files.disk import Footprint
from cudacanary.system.files.folders import Folders
from cudacanary.system.host import Host
from cudacanary.text import megabytes

_CHANGED_MEANWHILE = say("it changed while its files were being listed")


class StateSaver(Struct, frozen=True):
    environment: Environment
    folders: Folders
    host: Host
    limit: int
    """The space that kept files may use, in bytes. With 0, nothing is kept."""

    def store(self) -> KeptStore:
        return KeptStore.of(self.folders, self.environment)

    def present(self) -> Manifest:
        """List the environment's files. Raises CanaryError."""
        try:
            return list_files(self.environment, self.host)
        except OSError as error:
            message = say("cannot read {path}: {reason}", path=error.filename, reason=error.strerror)
            raise CanaryError(message) from error

    def keep(
        self, seen: Footprint, present: Manifest | None = None, *, saved: bool = False, for_fix: bool = False
    ) -> KeptState:
        """Keep the state that the history has just recorded, whose footprint is `seen`. Raises CanaryError.

        The files are listed unless `present` is given.
        """
        if not self.limit:
            raise CanaryError(KEEPING_IS_OFF)
        with kept_lock(self.folders):
            store = self.store()
            try:
                present = present or self.present()
                self._require_room(present)
                if seen.moved():
                    raise CanaryError(_CHANGED_MEANWHILE)
                state = store.keep(self.environment, present, saved=saved, for_fix=for_fix)
            except CanaryError as error:
                if seen.moved():  # the error may not apply to the next state
                    raise CanaryError(_CHANGED_MEANWHILE) from error
                store.record_failure(error.message)
                enforce_limits(self.folders, self.limit)
                raise
            with contextlib.suppress(OSError):  # files that cannot be rescued remain kept
                store.drop_outdated()
            enforce_limits(self.folders, self.limit)
        return state

    def _require_room(self, present: Manifest) -> None:
        """Check that an upgrade of every package would fit on the disk, since keeping the old files frees no space."""
        if (free := shutil.disk_usage(self.environment.prefix).free) < present.size:
            no_room = Sentence("its disk has {free} free, too little for an upgrade beside {size} of kept files")
            raise CanaryError(no_room(free=megabytes(free), size=megabytes(present.size)))
