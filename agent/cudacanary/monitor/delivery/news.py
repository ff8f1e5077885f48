"""Queue notices for the user's next shell prompt. The folder exists only after a shell has loaded the hook."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

from cudacanary.messages import say
from cudacanary.presentation.language import translated
from cudacanary.presentation.notices import Notice
from cudacanary.system.files.disk import UNWATCHED
from cudacanary.system.files.folders import write_private
from cudacanary.text import printable

FLAG = "unread"
"""A file that marks unread notices, so that the shell can test for them without starting cudacanary."""
_MOST_KEPT = 20


def leave(notice: Notice, folder: Path) -> bool:
    """Queue a notice for the next prompt. Return whether there is a shell hook to show it."""
    heading = say("cudacanary, {time}: {title}", time=time.strftime("%Y-%m-%d %H:%M"), title=notice.heading)
    messages = [heading, *notice.details, *notice.hints(clickable=False)]
    text = "\n  ".join(printable(translated(each)) for each in messages)
    try:
        write_private(folder / f"{time.time_ns()}.txt", text)
        (folder / FLAG).touch(mode=0o600)
        for file in _notices(folder)[:-_MOST_KEPT]:
            file.unlink(missing_ok=True)
    except OSError:
        return False
    return True


def take(folder: Path) -> Iterator[str]:
    """Yield and delete the queued notices, oldest first. If two terminals race, the one that deletes a notice wins."""
    (folder / FLAG).unlink(missing_ok=True)
    for file in _notices(folder):
        with contextlib.suppress(OSError):
            text = file.read_text(encoding="utf-8", errors="replace")
            file.unlink()
            yield text


def _notices(folder: Path) -> list[Path]:
    return [folder / name for name in UNWATCHED.names_in(folder) if name.removesuffix(".txt").isdigit()]
