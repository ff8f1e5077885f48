"""Notifications through org.freedesktop.Notifications."""

import html

from jeepney import DBusAddress, new_method_call

from cudacanary.desktop.bus import BusError, SessionBus
from cudacanary.desktop.notifications import NotDelivered
from cudacanary.monitor.notices import Notice
from cudacanary.report import Status
from cudacanary.system.resources import data_file

_NAME = "org.freedesktop.Notifications"
_SERVICE = DBusAddress("/org/freedesktop/Notifications", _NAME, _NAME)
_NORMAL, _CRITICAL = 1, 2


class FreedesktopNotifier:
    def __init__(self, bus: SessionBus) -> None:
        self._bus = bus

    def notify(self, notice: Notice) -> None:
        try:
            (capabilities,) = self._bus.call(new_method_call(_SERVICE, "GetCapabilities"))
        except (BusError, TimeoutError) as error:
            raise NotDelivered(str(error) or "the notification service does not answer") from error
        body = "\n".join(notice.lines)
        # A breakage stays on screen until it is seen.
        hints = {"urgency": ("y", _CRITICAL if notice.status is Status.BROKEN else _NORMAL)}
        arguments: tuple[object, ...] = (
            "cudacanary",
            0,
            str(data_file("icons", f"{notice.status}.png")),
            notice.title,
            html.escape(body, quote=False) if "body-markup" in capabilities else body,
            [],
            hints,
            -1,
        )
        try:
            self._bus.call(new_method_call(_SERVICE, "Notify", "susssasa{sv}i", arguments))
        except BusError as error:
            raise NotDelivered(str(error)) from error
        except TimeoutError:
            pass  # it is in the service's queue, and sending it again would show it twice
