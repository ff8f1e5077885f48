"""A common interface to the Linux and Windows desktops."""

from typing import Any, Protocol

from cudacanary.desktop.notifications import OnClick
from cudacanary.presentation.notices import Notice
from cudacanary.system.host import Host


class Desktop(Protocol):
    def create_icon(self, on_click: OnClick) -> Any:
        """Return a hidden pystray icon with an `alive` attribute. `on_click` is used if the tray has no menus."""

    def notify(self, notice: Notice, on_click: OnClick | None = None, on_button: OnClick | None = None) -> None:
        """Show a notice or raise NotDelivered. The callbacks run on another thread."""

    def close(self) -> None: ...


def open_desktop(host: Host) -> Desktop:
    if host.windows:
        from cudacanary.desktop.windows import WindowsDesktop

        return WindowsDesktop()
    from cudacanary.desktop.linux import LinuxDesktop

    return LinuxDesktop()
