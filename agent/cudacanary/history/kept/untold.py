"""Queue messages about deleted saves and rescued files on disk until the user has seen them."""

import contextlib
import time
from collections.abc import Callable

from cudacanary.codec import from_json, to_json
from cudacanary.messages import Message
from cudacanary.system.files.disk import UNWATCHED
from cudacanary.system.files.folders import PRIVATE, Folders, write_private


def queue_message(folders: Folders, message: Message) -> None:
    """Store a message for `pass_on` to deliver. Raises OSError."""
    folders.untold.mkdir(mode=PRIVATE, exist_ok=True)
    write_private(folders.untold / f"{time.time_ns()}.json", to_json(message))


def pass_on(folders: Folders, tell: Callable[[list[Message]], bool]) -> None:
    """Pass the queued messages to `tell`, oldest first, and delete them if it returns True."""
    waiting = {}
    for file in (folders.untold / name for name in UNWATCHED.names_in(folders.untold) if not name.startswith(".")):
        with contextlib.suppress(ValueError):
            waiting[file] = from_json(Message, UNWATCHED.text_of(file))
    if waiting and tell(list(waiting.values())):
        for file in waiting:
            file.unlink(missing_ok=True)
