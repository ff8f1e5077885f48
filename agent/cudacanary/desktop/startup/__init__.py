"""Start the agent at login, without administrator rights."""

import sys

from cudacanary.desktop.startup.entry import Entry


def entries() -> list[Entry]:
    """Return the kinds of start-up entry that this system supports, the desktop one first."""
    if sys.platform == "win32":
        from cudacanary.desktop.startup.run_key import RunKey

        return [RunKey()]
    else:  # noqa: RET505 - mypy follows only this form
        from cudacanary.desktop.startup.linux import Autostart, SystemdUnit

        return [Autostart(), SystemdUnit()]


def starts_at_login() -> bool:
    return any(entry.command() is not None and entry.enabled for entry in entries())
