"""The desktop of this system, behind one interface."""

from typing import Any, Protocol

from cudacanary.desktop.notifications import Notifier
from cudacanary.system.host import Host


class Desktop(Notifier, Protocol):
    def create_icon(self) -> Any:
        """A pystray icon, not yet visible."""

    def close(self) -> None: ...


def open_desktop(host: Host) -> Desktop:
    from cudacanary.desktop.linux import LinuxDesktop

    return LinuxDesktop()
