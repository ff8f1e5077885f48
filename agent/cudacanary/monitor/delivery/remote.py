"""Send one notice to one address through Apprise. A child does it, since Apprise is large and a network can hang."""

import importlib.util
import json
import logging.handlers
import os
import platform
import sys
from pathlib import Path

from cudacanary.errors import CanaryError
from cudacanary.messages import Sentence, say
from cudacanary.model.report import Status
from cudacanary.presentation.notices import Notice
from cudacanary.system.processes.children import run_child

TIME_LIMIT_S = 20
_KINDS = {Status.BROKEN: "failure", Status.WARNING: "warning", Status.OK: "success"}
_NOT_UNDERSTOOD, _REFUSED, _PARTLY_SENT = 3, 4, 5
_MAYBE_MISSED = Sentence(
    "{address} in `notify` may have missed an alert: it was slow, or only some of its targets accepted it"
)
_HAS_SENT = "has sent"
# Python raises these audit events once there is a connection.
_SENDING = ("http.client.send", "smtplib.send")


class MayHaveArrived(CanaryError):
    """The notice may have been delivered, so a retry could duplicate it."""


def send(notice: Notice, address: str) -> None:
    """Send a notice or raise CanaryError. The error names only the address's scheme, as the rest may be a password."""
    if not importlib.util.find_spec("apprise"):
        raise CanaryError(say("`notify` needs Apprise: install cudacanary[apprise]"))
    message = {
        "title": f"[{platform.node()}] {notice.title}",
        "body": "\n".join(notice.body(clickable=False)),
        "notify_type": _KINDS.get(notice.status, "info"),
    }
    # Pass the address on stdin, because every user of the machine can read the arguments.
    argv, stdin = [sys.executable, "-P", "-m", __name__], json.dumps([address, message]).encode()
    done = run_child(argv, TIME_LIMIT_S, variables=os.environ, stdin=stdin)
    if done.status == 0:
        return
    which = say("the {scheme} address", scheme=address.partition("://")[0]) if "://" in address else say("an address")
    if done.status == _PARTLY_SENT or (done.status is None and _HAS_SENT.encode() in done.stdout):
        raise MayHaveArrived(_MAYBE_MISSED(address=which))
    if done.status == _NOT_UNDERSTOOD:
        raise CanaryError(say("{address} in `notify` is not one that Apprise knows", address=which))
    raise CanaryError(say("{address} in `notify` refused an alert", address=which))


def _main() -> int:
    import apprise
    from apprise.plugins.email import NotifyEmail

    address, message = json.load(sys.stdin)
    sender = apprise.Apprise()
    if not sender.add(address):
        return _NOT_UNDERSTOOD
    for service in sender:
        # Apprise treats a slow answer as a refusal. Let our own limit expire first, to tell the two apart.
        service.socket_read_timeout = 2 * TIME_LIMIT_S
        if isinstance(service, NotifyEmail):  # it uses this one limit for every answer
            service.socket_connect_timeout = 2 * TIME_LIMIT_S
    # Apprise reports only overall success, but its plug-ins log each successful recipient at INFO level.
    log, logged = logging.getLogger("apprise"), logging.handlers.BufferingHandler(sys.maxsize)
    log.setLevel(logging.INFO)

    def on_event(event: str, _: object) -> None:
        if event in _SENDING:
            print(_HAS_SENT, flush=True)
            log.addHandler(logged)  # only now, since some plug-ins log at that level before they connect

    sys.addaudithook(on_event)
    if sender.notify(**message, body_format=apprise.NotifyFormat.TEXT):
        return 0
    served = [each for each in logged.buffer if each.levelno == logging.INFO and "plugins" in Path(each.pathname).parts]
    return _PARTLY_SENT if served else _REFUSED


if __name__ == "__main__":
    sys.exit(_main())
