"""The Linux desktop: everything goes over the session bus."""

import os
import shutil
from typing import Any

from cudacanary.desktop.linux.bus import SessionBus
from cudacanary.desktop.linux.freedesktop import FreedesktopNotifier
from cudacanary.desktop.notifications import OnClick, notify_through_plyer
from cudacanary.presentation.notices import Notice


class LinuxDesktop:
    def __init__(self) -> None:
        # A systemd unit or a cron job may lack the variable, although the bus is in its usual place.
        if runtime := os.environ.get("XDG_RUNTIME_DIR"):
            os.environ.setdefault("DBUS_SESSION_BUS_ADDRESS", f"unix:path={runtime}/bus")
        self._bus = SessionBus()
        self._notifier = FreedesktopNotifier(self._bus)

    def create_icon(self, on_click: OnClick) -> Any:
        from cudacanary.desktop.linux.sni import SniIcon

        return SniIcon("cudacanary", self._bus, on_click)

    def notify(self, notice: Notice, on_click: OnClick | None = None, on_button: OnClick | None = None) -> None:
        # notify-send can find a bus through the X server, which jeepney cannot.
        if "DBUS_SESSION_BUS_ADDRESS" not in os.environ and os.environ.get("DISPLAY") and shutil.which("notify-send"):
            notify_through_plyer(notice.title, "\n".join(notice.body(clickable=False)))
        else:
            self._notifier.notify(notice, on_click, on_button)

    def close(self) -> None:
        self._bus.close()
