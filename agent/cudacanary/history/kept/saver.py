"""Keep an environment's present state, within the limits."""

import contextlib
import shutil

from msgspec import Struct

from cudacanary.errors import CanaryError
from cudacanary.history.kept.index import KeptState
from cudacanary.history.kept.limits import enforce_limits
from cudacanary.history.kept.manifest import Manifest
from cudacanary.history.kept.ownership import list_files
from cudacanary.history.kept.store import KeptStore, kept_lock
from cudacanary.inventory.environment import Environment
from cudacanary.messages import say
from cudacanary.system.files.disk import Footprint
from cudacanary.system.files.folders import Folders
from cudacanary.system.host import Host
from cudacanary.text import megabytes


class StateSaver(Struct, frozen=True):
    environment: Environment
    folders: Folders
    host: Host
    limit: int
    """In bytes. With 0, nothing is kept."""

    def store(self) -> KeptStore:
        return KeptStore.of(self.folders, self.environment)

    def present(self) -> Manifest:
        """The files as they are now. Raises CanaryError."""
        try:
            return list_files(self.environment, self.host)
        except OSError as error:
            raise CanaryError(
                say("cannot read {path}: {reason}", path=error.filename, reason=error.strerror)
            ) from error

    def keep(
        self, seen: Footprint, present: Manifest | None = None, *, saved: bool = False, for_fix: bool = False
    ) -> KeptState:
        """Keep the state that history has just recorded, whose diagnosis left this footprint. Raises CanaryError.

        Its files are listed unless they are known.
        """
        if not self.limit:
            raise CanaryError(say("`keep_gb` is 0 in the settings, so no files are kept"))
        with kept_lock(self.folders):
            store = self.store()
            try:
                present = present or self.present()
                self._require_room(present)
                if seen.moved():
                    raise CanaryError(say("it changed while its files were being listed"))
                state = store.keep(self.environment, present, saved=saved, for_fix=for_fix)
            except CanaryError as error:
                if seen.moved():  # whatever went wrong, it says nothing about the next state
                    raise CanaryError(say("it changed while its files were being listed")) from error
                store.give_up(error.message)
                enforce_limits(self.folders, self.limit)
                raise
            with contextlib.suppress(OSError):  # what cannot be rescued now stays kept
                store.drop_outdated()
            enforce_limits(self.folders, self.limit)
        return state

    def _require_room(self, present: Manifest) -> None:
        """An upgrade of everything must fit beside the old files, since it can no longer free them."""
        if (free := shutil.disk_usage(self.environment.prefix).free) < present.size:
            raise CanaryError(
                say(
                    "its disk has {free} free, too little for an upgrade beside {size} of kept files",
                    free=megabytes(free),
                    size=megabytes(present.size),
                )
            )
