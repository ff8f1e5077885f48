"""A pause, kept in a file so that it outlasts a restart."""

import math
from datetime import UTC, datetime

from cudacanary.system.folders import Folders, write_private


def pause_until(folders: Folders, when: float) -> None:
    """Pause until a time in seconds since 1970. Infinity lasts until `resume`."""
    folders.create_state()
    write_private(folders.pause, repr(when))


def end_pause(folders: Folders) -> None:
    folders.pause.unlink(missing_ok=True)


def paused_until(folders: Folders) -> float:
    try:
        return float(folders.pause.read_text())
    except (OSError, ValueError):
        return 0


def end_as_text(when: float) -> str | None:
    return datetime.fromtimestamp(when, UTC).isoformat(timespec="seconds") if math.isfinite(when) else None
