"""Stands in for the winrt packages, since Wine has no notification platform. Copy it onto PYTHONPATH as winrt.py.

The Notification Center is center.json beside it. STANDIN_TOASTS names a fault, or gives the NotificationSetting.
"""

import enum
import json
import os
import sys
import threading
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

_CENTER = Path(__file__).with_name("center.json")
_FAULT = os.environ.get("STANDIN_TOASTS", "")
ApartmentType = enum.IntEnum("ApartmentType", ["SINGLE_THREADED", "MULTI_THREADED"])


def init_apartment(kind, /):
    if _FAULT == "crash":
        os.abort()
    if _FAULT == "hang":
        threading.Event().wait()


def _listed():
    return json.loads(_CENTER.read_text()) if _CENTER.exists() else []


def _keep(toasts):
    _CENTER.write_text(json.dumps(toasts))


class XmlDocument:
    def load_xml(self, xml, /):
        ElementTree.fromstring(xml)
        self.xml = xml


class ToastNotification:
    def __init__(self, content, /):
        self.content, self.on_failure = content, None

    def add_failed(self, handler, /):
        self.on_failure = handler


class _Notifier:
    def __init__(self, app, /):
        self._app = app

    @property
    def setting(self):
        if not _CENTER.exists():  # as on Windows, until the app's first toast
            raise OSError("Element not found")
        return int(_FAULT) if _FAULT.isdigit() else 0

    def show(self, toast, /):
        assert 0 < len(toast.tag) <= 16
        if _FAULT:
            _keep(_listed())
            threading.Timer(0.2, toast.on_failure, [toast, None]).start()
        else:
            _keep([*_listed(), {"tag": toast.tag, "group": toast.group, "app": self._app, "xml": toast.content.xml}])


class _History:
    def get_history(self, app, /):
        return [SimpleNamespace(**toast) for toast in _listed() if toast["app"] == app]

    def remove(self, tag, group, app, /):
        others = [toast for toast in _listed() if (toast["tag"], toast["group"], toast["app"]) != (tag, group, app)]
        if others == _listed():
            raise OSError("Element not found")
        _keep(others)

    def clear(self, app, /):
        _keep([toast for toast in _listed() if toast["app"] != app])


ToastNotificationManager = SimpleNamespace(history=_History(), create_toast_notifier=_Notifier)
for _name in ("runtime", "windows.data.xml.dom", "windows.ui.notifications"):
    sys.modules[f"winrt.{_name}"] = sys.modules[__name__]
