"""Send one notice to one address through Apprise, in a child: it is large, and a network can hang."""

import importlib.util
import json
import platform
import sys

from cudacanary.errors import CanaryError
from cudacanary.model.report import Status
from cudacanary.presentation.notices import Notice
from cudacanary.system.children import Child

_TIME_LIMIT_S = 20
_KINDS = {Status.BROKEN: "failure", Status.WARNING: "warning", Status.OK: "success"}
_NOT_UNDERSTOOD, _REFUSED = 3, 4


def send(notice: Notice, address: str) -> None:
    """Raises CanaryError, which names only the address's scheme: the rest may be a password."""
    if not importlib.util.find_spec("apprise"):
        raise CanaryError("`notify` needs Apprise: install cudacanary[apprise]")
    message = {
        "title": f"[{platform.node()}] {notice.title}",
        "body": "\n".join(notice.body(clickable=False)),
        "notify_type": _KINDS.get(notice.status, "info"),
    }
    # Not as an argument, which every user of the machine could read.
    child = Child([sys.executable, "-P", "-m", __name__], stdin=json.dumps([address, message]).encode())
    if (status := child.finish(_TIME_LIMIT_S).status) != 0:
        name = f"the {address.partition('://')[0]} address" if "://" in address else "an address"
        what = "is not one that Apprise knows" if status == _NOT_UNDERSTOOD else "did not take an alert"
        raise CanaryError(f"{name} in `notify` {what}")


def _main() -> int:
    import apprise

    address, message = json.load(sys.stdin)
    sender = apprise.Apprise()
    if not sender.add(address):
        return _NOT_UNDERSTOOD
    return 0 if sender.notify(**message, body_format=apprise.NotifyFormat.TEXT) else _REFUSED


if __name__ == "__main__":
    sys.exit(_main())
