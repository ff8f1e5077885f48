"""What the housekeeping has done to saves and to the user's files. It waits here until the user has been told."""

import contextlib
import time
from collections.abc import Callable

from cudacanary.codec import from_json, to_json
from cudacanary.messages import Message
from cudacanary.system.files.disk import UNWATCHED
from cudacanary.system.files.folders import PRIVATE, Folders, write_private


def leave_word(folders: Folders, message: Message) -> None:
    """Raises OSError."""
    folders.untold.mkdir(mode=PRIVATE, exist_ok=True)
    write_private(folders.untold / f"{time.time_ns()}.json", to_json(message))


def pass_on(folders: Folders, tell: Callable[[list[Message]], bool]) -> None:
    """Give all that waits to `tell`, oldest first. It is forgotten once that returns True."""
    waiting = {}
    for file in (folders.untold / name for name in UNWATCHED.names_in(folders.untold) if not name.startswith(".")):
        with contextlib.suppress(ValueError):
            waiting[file] = from_json(Message, UNWATCHED.text_of(file))
    if waiting and tell(list(waiting.values())):
        for file in waiting:
            file.unlink(missing_ok=True)
