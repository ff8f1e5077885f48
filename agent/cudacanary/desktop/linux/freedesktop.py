"""Notifications through org.freedesktop.Notifications."""

import html
from collections.abc import Callable, Collection
from typing import Any

from jeepney import DBusAddress, MatchRule, new_method_call

from cudacanary.desktop.linux.bus import BusError, SessionBus
from cudacanary.desktop.notifications import NotDelivered
from cudacanary.messages import say, verbatim
from cudacanary.model.report import Status
from cudacanary.presentation.language import translated
from cudacanary.presentation.notices import Notice
from cudacanary.system.files.resources import data_file

_NAME = "org.freedesktop.Notifications"
_SERVICE = DBusAddress("/org/freedesktop/Notifications", _NAME, _NAME)
_NORMAL, _CRITICAL = 1, 2
_CLICKS_KEPT = 20


class FreedesktopNotifier:
    def __init__(self, bus: SessionBus) -> None:
        self._bus = bus
        self._actions: dict[int, dict[str, Callable[[], None]]] = {}
        self._red: dict[int, set[str]] = {}
        """The alerts that are still on screen, each with those of its environments that are still broken."""
        bus.listen(MatchRule(type="signal", interface=_NAME, member="ActionInvoked"), self._clicked)
        bus.listen(MatchRule(type="signal", interface=_NAME, member="NotificationClosed"), self._closed)
        # A new service counts afresh, and its numbers are other programs'.
        bus.follow_service(_NAME, self._red.clear)

    def _closed(self, arguments: tuple[Any, ...]) -> None:
        self._red.pop(arguments[0], None)

    def _close_alerts_for(self, mended: Collection[str]) -> None:
        for number, broken in list(self._red.items()):
            broken.difference_update(mended)
            if not broken and self._red.pop(number, None) is not None:
                self._bus.send(new_method_call(_SERVICE, "CloseNotification", "u", (number,)))

    def _clicked(self, arguments: tuple[Any, ...]) -> None:
        # Forgotten at once, because some services announce one click twice.
        if action := self._actions.pop(arguments[0], {}).get(arguments[1]):
            action()

    def notify(self, notice: Notice, on_click: Callable[[], None] | None, on_undo: Callable[[], None] | None) -> None:
        try:
            (capabilities,) = self._bus.call(new_method_call(_SERVICE, "GetCapabilities"))
        except (BusError, TimeoutError) as error:
            raise NotDelivered(
                verbatim(error) if str(error) else say("the notification service does not answer")
            ) from error
        if notice.is_recovery:
            self._close_alerts_for(notice.environments)
        offered = {"default": on_click, "undo": on_undo} if "actions" in capabilities else {}
        actions = {key: action for key, action in offered.items() if action}
        labels = {"default": notice.click_label, "undo": say("Undo this upgrade…")}
        body = "\n".join(notice.body(clickable="default" in actions))
        # A breakage stays on screen until it is seen.
        hints = {"urgency": ("y", _CRITICAL if notice.status is Status.BROKEN else _NORMAL)}
        arguments: tuple[object, ...] = (
            "cudacanary",
            0,
            str(data_file("icons", f"{notice.status}.png")),
            notice.title,
            html.escape(body, quote=False) if "body-markup" in capabilities else body,
            [word for key in actions for word in (key, translated(labels[key]))],
            hints,
            -1,
        )
        try:
            (number,) = self._bus.call(new_method_call(_SERVICE, "Notify", "susssasa{sv}i", arguments))
        except BusError as error:
            raise NotDelivered(error.message) from error
        except TimeoutError:
            pass  # it is in the service's queue, and sending it again would show it twice
        else:
            if notice.status is Status.BROKEN:
                self._red[number] = set(notice.environments)
            if actions:
                self._actions = dict(list(self._actions.items())[-_CLICKS_KEPT:]) | {number: actions}
