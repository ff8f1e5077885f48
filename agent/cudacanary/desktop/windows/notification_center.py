"""Call Windows' notification platform in a child process, so that a crash or hang does not affect the agent."""

import contextlib
import enum
import os
import sys
import threading
import time
from typing import Any

from msgspec import Struct

from cudacanary.codec import from_json, to_json
from cudacanary.system.processes.children import Finished, run_child
from cudacanary.system.processes.own_process import own_command

APP_ID = "cudacanary"
_GROUP = "alerts"
_CHILD_LIMIT_S, _ARRIVAL_LIMIT_S = 10, 2


class Refusal(enum.IntEnum):
    """The child's exit status when notifications are turned off."""

    FOR_APP = 11
    FOR_USER = 12
    BY_POLICY = 13


class Request(Struct, frozen=True):
    remove: tuple[str, ...] = ()
    """The tags of the toasts to remove first."""
    tag: str = ""
    xml: str = ""
    clear: bool = False


def own_module(name: str, *, windowless: bool = False) -> list[str]:
    """Return the argv that runs a module of this package."""
    *python, package = own_command(windowless=windowless)
    return [*python, f"{package}.desktop.windows.{name}"]


def send(request: Request) -> Finished:
    argv = own_module("notification_center")
    variables = {**os.environ, "PYTHONIOENCODING": "utf-8"}
    return run_child(argv, _CHILD_LIMIT_S, variables=variables, stdin=to_json(request).encode())


def _carry_out(request: Request) -> Refusal | None:
    from winrt.runtime import ApartmentType, init_apartment
    from winrt.windows.data.xml.dom import XmlDocument
    from winrt.windows.ui.notifications import ToastNotification, ToastNotificationManager

    init_apartment(ApartmentType.MULTI_THREADED)  # events then need no message loop
    history = ToastNotificationManager.history
    if request.clear:
        history.clear(APP_ID)
        return None
    for tag in request.remove:
        with contextlib.suppress(OSError):  # the user may have dismissed it
            history.remove(tag, _GROUP, APP_ID)
    notifier = ToastNotificationManager.create_toast_notifier(APP_ID)
    if refusal := _refusal(notifier):
        return refusal
    document = XmlDocument()
    document.load_xml(request.xml)
    toast, failed = ToastNotification(document), threading.Event()
    toast.tag, toast.group = request.tag, _GROUP
    toast.add_failed(lambda *_: failed.set())
    notifier.show(toast)
    # A failure comes later, as an event. A toast that is never listed may have been shown and dismissed.
    deadline = time.monotonic() + _ARRIVAL_LIMIT_S
    while not failed.wait(0.1) and time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if any(listed.tag == request.tag for listed in history.get_history(APP_ID)):
                break
    if not (refusal := _refusal(notifier)) and failed.is_set():
        raise OSError("Windows could not raise the toast")
    return refusal


def _refusal(notifier: Any) -> Refusal | None:
    try:
        return {1: Refusal.FOR_APP, 2: Refusal.FOR_USER, 3: Refusal.BY_POLICY}.get(notifier.setting)
    except OSError:  # an app without a package has no setting until its first toast
        return None


if __name__ == "__main__":
    # Releasing a toast during interpreter shutdown can crash the process, which would look like a failure.
    os._exit(_carry_out(from_json(Request, sys.stdin.buffer.read())) or 0)
