"""Manage the registry keys that toasts need: the app's name, the link handler, and the target of each link."""

import contextlib
import subprocess

from msgspec import Struct

from cudacanary.codec import from_json, to_json
from cudacanary.desktop.windows.notification_center import APP_ID, Request, own_module, send
from cudacanary.system import registry
from cudacanary.system.files.resources import data_file
from cudacanary.system.registry import Value

SCHEME = "cudacanary"
_APP_KEY, _SCHEME_KEY = rf"Software\Classes\AppUserModelId\{APP_ID}", rf"Software\Classes\{SCHEME}"
_TOASTS_KEY = rf"{_SCHEME_KEY}\toasts"
# A stub with no COM server. Microsoft prescribes one for toasts that persist and open links.
_STUB_ACTIVATOR = "{6F0B7C52-93D4-4E1A-B8A7-2C5D41E9F3A6}"


class StoredToast(Struct, frozen=True):
    time: float
    home: str | None
    """The agent's CUDACANARY_HOME, which a handler that Windows starts does not inherit."""
    environment: str | None
    undo: tuple[str, ...]
    """The options for `undo`, if the toast has an undo button."""
    broken: tuple[str, ...]
    """The toast's environments that have not recovered yet."""
    consent: tuple[str, ...] = ()
    """The command that the toast's button runs, if the toast is an offer."""


def register() -> None:
    """Write the registry keys. This runs before each toast, so that the keys point to the running install."""
    python, *arguments = own_module("activation", windowless=True)
    for key, name, value in (
        (_APP_KEY, "DisplayName", Value("cudacanary", expands=True)),
        (_APP_KEY, "IconUri", Value(str(data_file("icons", "checking.png")), expands=True)),
        (_APP_KEY, "CustomActivator", Value(_STUB_ACTIVATOR)),
        (_SCHEME_KEY, "", Value("URL:cudacanary")),
        (_SCHEME_KEY, "URL Protocol", Value("")),
        (rf"{_SCHEME_KEY}\shell\open\command", "", Value(f'"{python}" {subprocess.list2cmdline(arguments)} "%1"')),
    ):
        registry.store(key, name, value)


def stored_toasts() -> dict[str, StoredToast]:
    """Return the stored toasts by tag, oldest first."""
    toasts = {}
    for tag, value in registry.values("HKEY_CURRENT_USER", _TOASTS_KEY).items():
        with contextlib.suppress(ValueError):
            toasts[tag.lower()] = from_json(StoredToast, value.text)
    return dict(sorted(toasts.items(), key=lambda item: item[1].time))


def store_toast(tag: str, toast: StoredToast | None) -> None:
    """Store a toast under its tag, or delete it if `toast` is None."""
    registry.store(_TOASTS_KEY, tag, Value(to_json(toast)) if toast else None)


def forget_toasts() -> None:
    """Remove the registry keys and any toasts left in the Notification Center. Do nothing on other systems."""
    if stored_toasts():
        send(Request(clear=True))
    for key in (_APP_KEY, _SCHEME_KEY):
        registry.delete(key)
