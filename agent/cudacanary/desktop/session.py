"""The desktop of this system, behind one interface."""

from collections.abc import Callable
from typing import Any, Protocol

from cudacanary.presentation.notices import Notice
from cudacanary.system.host import Host


class Desktop(Protocol):
    def create_icon(self, on_click: Callable[[], None]) -> Any:
        """A pystray icon, not yet visible, that also says whether it is `alive`. `on_click` stands in for a menu."""

    def notify(
        self, notice: Notice, on_click: Callable[[], None] | None = None, on_undo: Callable[[], None] | None = None
    ) -> None:
        """Raises NotDelivered. A click, on it or on its button to undo, is answered on another thread."""

    def close(self) -> None: ...


def open_desktop(host: Host) -> Desktop:
    if host.windows:
        from cudacanary.desktop.windows import WindowsDesktop

        return WindowsDesktop()
    from cudacanary.desktop.linux import LinuxDesktop

    return LinuxDesktop()
