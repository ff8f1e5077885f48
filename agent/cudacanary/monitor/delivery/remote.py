"""Send one notice to one address through Apprise, in a child: it is large, and a network can hang."""

import importlib.util
import json
import os
import platform
import sys

from cudacanary.errors import CanaryError
from cudacanary.model.report import Status
from cudacanary.presentation.notices import Notice
from cudacanary.sentences import agent as say
from cudacanary.system.children import run_child

_TIME_LIMIT_S = 20
_KINDS = {Status.BROKEN: "failure", Status.WARNING: "warning", Status.OK: "success"}
_NOT_UNDERSTOOD, _REFUSED = 3, 4


def send(notice: Notice, address: str) -> None:
    """Send a notice. Raises CanaryError, which names only the address's scheme: the rest may be a password."""
    if not importlib.util.find_spec("apprise"):
        raise CanaryError(say.NEEDS_APPRISE())
    message = {
        "title": f"[{platform.node()}] {notice.title}",
        "body": "\n".join(notice.body(clickable=False)),
        "notify_type": _KINDS.get(notice.status, "info"),
    }
    # Not as an argument, which every user of the machine could read.
    argv, stdin = [sys.executable, "-P", "-m", __name__], json.dumps([address, message]).encode()
    status = run_child(argv, _TIME_LIMIT_S, variables=os.environ, stdin=stdin).status
    if status != 0:
        which = say.ADDRESS_OF_SCHEME(scheme=address.partition("://")[0]) if "://" in address else say.SOME_ADDRESS()
        raise CanaryError(
            say.ADDRESS_UNKNOWN(address=which) if status == _NOT_UNDERSTOOD else say.ADDRESS_REFUSED(address=which)
        )


def _main() -> int:
    import apprise

    address, message = json.load(sys.stdin)
    sender = apprise.Apprise()
    if not sender.add(address):
        return _NOT_UNDERSTOOD
    return 0 if sender.notify(**message, body_format=apprise.NotifyFormat.TEXT) else _REFUSED


if __name__ == "__main__":
    sys.exit(_main())
