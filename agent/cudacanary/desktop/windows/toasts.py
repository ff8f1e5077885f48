"""Show a notice as a toast, and remove the toasts that it makes stale."""

import contextlib
import logging
import os
import secrets
import time
from xml.etree.ElementTree import Element, SubElement, tostring

from msgspec.structs import replace

from cudacanary.desktop.notifications import NotDelivered
from cudacanary.desktop.windows.balloon import balloon
from cudacanary.desktop.windows.notification_center import Refusal, Request, send
from cudacanary.desktop.windows.registration import SCHEME, StoredToast, register, store_toast, stored_toasts
from cudacanary.errors import CanaryError
from cudacanary.messages import Sentence
from cudacanary.model.report import Status
from cudacanary.presentation.language import translated
from cudacanary.presentation.notices import Notice
from cudacanary.system.files.folders import user_folders
from cudacanary.system.files.resources import data_file
from cudacanary.system.processes.own_process import refuse_store_python

_log = logging.getLogger(__name__)
_TOASTS_KEPT = 20
_REFUSALS = {
    Refusal.FOR_APP: Sentence("notifications from cudacanary are turned off in Settings > System > Notifications"),
    Refusal.FOR_USER: Sentence("notifications are turned off in Settings > System > Notifications"),
    Refusal.BY_POLICY: Sentence("an administrator has turned notifications off on this computer"),
}
# Windows would treat text that starts like this as a data binding or a resource name.
_SPECIAL_STARTS, _ZERO_WIDTH_SPACE = ("{", "ms-resource:"), "\u200b"


def show_toast(notice: Notice, *, clickable: bool, has_button: bool) -> bool:
    """Show a toast and return whether that worked.

    Raise NotDelivered if notifications are turned off, so that the caller does not bypass that with a balloon.
    """
    # Any web page can open our links, so they hold only this unguessable tag. A tag has at most 16 characters.
    tag, action = secrets.token_hex(8), "allow" if notice.consent else "undo"
    links = (f"{SCHEME}:report/{tag}" if clickable else None, f"{SCHEME}:{action}/{tag}" if has_button else None)
    home = str(user_folders().config) if os.environ.get("CUDACANARY_HOME") else None
    broken = notice.environments if notice.status is Status.BROKEN else ()
    try:
        refuse_store_python()  # Windows would not see our keys
        register()
        stale = _stale_after(notice)
        undo = notice.undo if has_button else ()
        store_toast(tag, StoredToast(time.time(), home, notice.environment, undo, broken, notice.consent))
    except (CanaryError, OSError) as error:
        _log.info("no toast, so a balloon: %s", error)
        return False
    ended = send(Request(stale, tag, toast_xml(notice, *links)))
    if ended.status is not None:  # a toast whose child hung may still appear, and its links must then work
        with contextlib.suppress(OSError):
            for gone in stale if ended.status == 0 else (tag,):
                store_toast(gone, None)
    for refusal, reason in _REFUSALS.items():
        if ended.status == refusal:
            raise NotDelivered(reason())
    if ended.status != 0:
        _log.info("no toast, so a balloon: %s", ended.last_words or ended.ending("Python"))
    return ended.status == 0


def _stale_after(notice: Notice) -> tuple[str, ...]:
    """Return the tags of the toasts to remove: the oldest, and alerts whose environments have all recovered."""
    toasts = stored_toasts()
    recovered = set(notice.environments if notice.is_recovery else ())
    stale = [tag for tag, toast in toasts.items() if toast.broken and recovered.issuperset(toast.broken)]
    remaining = [tag for tag in toasts if tag not in stale]
    for tag in remaining:
        if recovered.intersection(broken := toasts[tag].broken):
            store_toast(tag, replace(toasts[tag], broken=tuple(id for id in broken if id not in recovered)))
    return (*stale, *remaining[: 1 - _TOASTS_KEPT])


def toast_xml(notice: Notice, report_link: str | None, button_link: str | None) -> str:
    # Without a COM server, only links work. An empty link makes a click dismiss the toast.
    toast = Element("toast", activationType="protocol", launch=report_link or f"{SCHEME}:")
    binding = SubElement(SubElement(toast, "visual"), "binding", template="ToastGeneric")
    # Buttons replace the commands. A toast has as much room as a balloon: two lines of title and four of text.
    title, body = balloon(replace(notice, command=(), undo=(), consent=()))
    for text in (title, *body.split("\n", 1)):
        SubElement(binding, "text").text = _ZERO_WIDTH_SPACE * text.lower().startswith(_SPECIAL_STARTS) + text
    picture = data_file("icons", f"{notice.status}.png")
    SubElement(binding, "image", placement="appLogoOverride", src=f"file:///{picture}")
    candidates = ((notice.click_label, report_link), (notice.button_label, button_link))
    if buttons := [(label, link) for label, link in candidates if link]:
        actions = SubElement(toast, "actions")
        for label, link in buttons:
            SubElement(actions, "action", content=translated(label), activationType="protocol", arguments=link)
        if notice.status is Status.BROKEN or notice.consent:
            # A reminder stays on screen until it is seen. Where Windows does not take it for one, it stays for 25 s.
            toast.attrib |= {"scenario": "reminder", "duration": "long"}
            SubElement(actions, "action", content="", activationType="system", arguments="dismiss")
    return tostring(toast, encoding="unicode")
