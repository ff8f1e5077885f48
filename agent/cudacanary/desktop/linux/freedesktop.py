"""Show notifications through org.freedesktop.Notifications."""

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
_NEVER_EXPIRES, _USUAL_TIME = 0, -1
_CLICKS_KEPT = 20


class FreedesktopNotifier:
    def __init__(self, bus: SessionBus) -> None:
        self._bus = bus
        self._actions: dict[int, dict[str, Callable[[], None]]] = {}
        self._open_alerts: dict[int, set[str]] = {}
        """For each alert that is still on screen, the environments in it that are still broken."""
        bus.listen(MatchRule(type="signal", interface=_NAME, member="ActionInvoked"), self._clicked)
        bus.listen(MatchRule(type="signal", interface=_NAME, member="NotificationClosed"), self._closed)
        # A restarted service numbers its notifications afresh, so the old numbers may belong to other programs.
        bus.follow_service(_NAME, self._open_alerts.clear)

    def _closed(self, arguments: tuple[Any, ...]) -> None:
        self._open_alerts.pop(arguments[0], None)

    def _close_alerts_for(self, recovered: Collection[str]) -> None:
        for number, broken in list(self._open_alerts.items()):
            broken.difference_update(recovered)
            if not broken and self._open_alerts.pop(number, None) is not None:
                self._bus.send(new_method_call(_SERVICE, "CloseNotification", "u", (number,)))

    def _clicked(self, arguments: tuple[Any, ...]) -> None:
        # Remove the actions at once, because some services signal one click twice.
        if action := self._actions.pop(arguments[0], {}).get(arguments[1]):
            action()

    def notify(self, notice: Notice, on_click: Callable[[], None] | None, on_button: Callable[[], None] | None) -> None:
        try:
            (capabilities,) = self._bus.call(new_method_call(_SERVICE, "GetCapabilities"))
        except (BusError, TimeoutError) as error:
            reason = verbatim(error) if str(error) else say("the notification service does not answer")
            raise NotDelivered(reason) from error
        if notice.is_recovery:
            self._close_alerts_for(notice.environments)
        button = "allow" if notice.consent else "undo"
        offered = {"default": on_click, button: on_button} if "actions" in capabilities else {}
        actions = {key: action for key, action in offered.items() if action}
        labels = {"default": notice.click_label, button: notice.button_label}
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
            _NEVER_EXPIRES if notice.consent else _USUAL_TIME,  # an offer is made only once
        )
        try:
            (number,) = self._bus.call(new_method_call(_SERVICE, "Notify", "susssasa{sv}i", arguments))
        except BusError as error:
            raise NotDelivered(error.message) from error
        except TimeoutError:
            pass  # it is in the service's queue, and sending it again would show it twice
        else:
            if notice.status is Status.BROKEN:
                self._open_alerts[number] = set(notice.environments)
            if actions:
                self._actions = dict(list(self._actions.items())[-_CLICKS_KEPT:]) | {number: actions}
