"""Handle a click on a toast. Windows runs this module whether or not the agent is running.

Any web page can also open such a link, so no part of it is passed to a command. It only selects a stored toast.
"""

import contextlib
import os
import re
import sys
from collections.abc import Sequence

from cudacanary.desktop.launch import page_arguments, run_without_window
from cudacanary.desktop.notifications import NotDelivered
from cudacanary.desktop.windows import WindowsDesktop
from cudacanary.desktop.windows.registration import SCHEME, stored_toasts
from cudacanary.presentation.notices import command_failed

_LINK = re.compile(rf"{SCHEME}:(report|undo|allow)/([0-9a-f]{{16}})")


def follow_link(arguments: Sequence[str]) -> None:
    """Run the action of the toast that a link names. A link with a quotation mark arrives as several arguments."""
    link = _LINK.fullmatch(" ".join(arguments))
    if not link or not (toast := stored_toasts().get(link[2])):
        return
    os.environ["CUDACANARY_HOME"] = toast.home or ""
    id, words = toast.environment, page_arguments(toast.environment)
    if link[1] == "undo":
        words = page_arguments(id, ("undo", id, *toast.undo)) if id and toast.undo else ()
    elif link[1] == "allow":
        words = toast.consent
    if words and (reason := run_without_window(words)) is not None:
        with contextlib.suppress(NotDelivered):
            WindowsDesktop().notify(command_failed(words[0], reason))


if __name__ == "__main__":
    follow_link(sys.argv[1:])
