"""The Windows desktop. Alerts are toasts, with the tray icon's balloons or plyer as the fallback."""

from typing import TYPE_CHECKING, Any

from cudacanary.desktop.notifications import OnClick, notify_through_plyer
from cudacanary.desktop.windows.balloon import balloon
from cudacanary.presentation.notices import Notice

if TYPE_CHECKING:
    from cudacanary.desktop.windows.icon import WindowsIcon


class WindowsDesktop:
    def __init__(self) -> None:
        self._icon: WindowsIcon | None = None

    def create_icon(self, on_click: OnClick) -> Any:
        from cudacanary.desktop.windows.icon import WindowsIcon

        self._icon = WindowsIcon("cudacanary")
        return self._icon

    def notify(self, notice: Notice, on_click: OnClick | None = None, on_button: OnClick | None = None) -> None:
        """Show a notice. A toast outlives this process, so it uses links, not callbacks. A balloon has no buttons."""
        from cudacanary.desktop.windows.toasts import show_toast  # late, as it imports a module that -m runs

        if show_toast(notice, clickable=on_click is not None, has_button=on_button is not None):
            return
        if self._icon:
            self._icon.alert(notice, on_click)
        else:
            notify_through_plyer(*balloon(notice))

    def close(self) -> None:
        if self._icon:
            self._icon.visible = False
            self._icon.stop()
