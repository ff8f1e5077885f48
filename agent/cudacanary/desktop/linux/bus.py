"""One connection to the D-Bus session bus, shared by the tray and the notifications."""

import contextlib
import itertools
import logging
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any

from jeepney import HeaderFields, MatchRule, Message, MessageType, message_bus, new_error, new_method_return
from jeepney.io.threading import DBusConnection, ReceiveStopped, open_dbus_connection

from cudacanary.errors import CanaryError
from cudacanary.messages import say, verbatim

_log = logging.getLogger(__name__)
_CALL_LIMIT_S = 3
_FIRST_RETRY_S, _LAST_RETRY_S = 1, 60

Reply = tuple[str | None, tuple[Any, ...]]
"""A D-Bus signature and its values."""
Handler = Callable[[str, tuple[Any, ...]], Reply | None]
"""Takes a method's name and arguments. Returns None for an unknown method."""
Variant = tuple[str, Any]
Methods = Mapping[str, tuple[str, str]]
"""The input types and the output types of each method, separated by spaces."""


class BusError(CanaryError):
    """There is no bus, or the other side has refused a call."""


class SessionBus:
    """A connection that survives bus restarts. Callbacks run on its thread, where they may `send` but not `call`."""

    def __init__(self) -> None:
        self.name: str | None = None
        self._connection: DBusConnection | None = None
        self._serials = itertools.count(2)  # the first went to Hello
        self._replies: dict[int, Callable[[Message], None]] = {}
        self._objects: dict[str, Handler] = {}
        self._listeners: list[tuple[MatchRule, Callable[[tuple[Any, ...]], None]]] = []
        self._on_connect: list[Callable[[], None]] = []
        self._closing = threading.Event()
        self._connect()
        threading.Thread(target=self._run, name="session-bus", daemon=True).start()

    @property
    def connected(self) -> bool:
        return self._connection is not None

    def close(self) -> None:
        self._closing.set()
        if connection := self._connection:
            connection.interrupt()

    def serve(self, path: str, handler: Handler) -> None:
        self._objects[path] = handler

    def listen(self, rule: MatchRule, listener: Callable[[tuple[Any, ...]], None]) -> None:
        self._listeners.append((rule, listener))
        self.send(message_bus.AddMatch(rule))

    def follow_service(self, name: str, callback: Callable[[], None]) -> None:
        """Call `callback` now, after each reconnection, and whenever the named service appears or disappears."""
        replaced = MatchRule(type="signal", interface="org.freedesktop.DBus", member="NameOwnerChanged")
        replaced.add_arg_condition(0, name)
        self.listen(replaced, lambda _: callback())
        self._on_connect.append(callback)
        callback()

    def send(self, message: Message, on_reply: Callable[[Message], None] | None = None) -> bool:
        if not (connection := self._connection):
            return False
        serial = next(self._serials)
        if on_reply:
            self._replies[serial] = on_reply
        try:
            connection.send(message, serial=serial)
        except OSError:
            return False
        return True

    def call(self, message: Message) -> tuple[Any, ...]:
        """Call a method and return its reply. Raise BusError on failure, or TimeoutError if no reply arrives."""
        future: Future[Message] = Future()
        if not self.send(message, future.set_result):
            raise BusError(say("there is no session bus"))
        reply = future.result(_CALL_LIMIT_S)
        if reply.header.message_type is MessageType.error:
            raise BusError(verbatim(" ".join(map(str, reply.body))))
        return tuple(reply.body)

    def _connect(self) -> None:
        with contextlib.suppress(OSError, KeyError, ValueError, RuntimeError):
            self._connection = open_dbus_connection("SESSION")
            self.name = self._connection.unique_name
            for rule, _ in self._listeners:
                self.send(message_bus.AddMatch(rule))
            for callback in self._on_connect:
                callback()

    def _run(self) -> None:
        pause = _FIRST_RETRY_S
        while True:
            if connection := self._connection:
                pause = _FIRST_RETRY_S
                with contextlib.suppress(OSError, ReceiveStopped), connection:
                    while True:
                        self._dispatch(connection.receive())
                self._connection = None
                self._replies.clear()
            if self._closing.wait(pause):
                return
            pause = min(2 * pause, _LAST_RETRY_S)
            self._connect()

    def _dispatch(self, message: Message) -> None:
        fields = message.header.fields
        try:
            if message.header.message_type is MessageType.method_call:
                self._answer(message)
            elif on_reply := self._replies.pop(fields.get(HeaderFields.reply_serial), None):
                on_reply(message)
            else:
                for rule, listener in self._listeners:
                    if rule.matches(message):
                        listener(message.body)
        except Exception:  # a peer's odd message must not take the tray down
            _log.exception("cannot handle %s", fields.get(HeaderFields.member))

    def _answer(self, call: Message) -> None:
        fields, reply = call.header.fields, None
        try:
            handler = self._objects.get(fields[HeaderFields.path])
            reply = handler(fields[HeaderFields.member], call.body) if handler else None
        finally:
            unknown = "org.freedesktop.DBus.Error.UnknownMethod"
            self.send(new_method_return(call, *reply) if reply else new_error(call, unknown))


def answer_standard(
    method: str, arguments: tuple[Any, ...], interface: str, properties: Mapping[str, Variant], methods: Methods
) -> Reply | None:
    """Answer a call to the standard Properties and Introspectable interfaces, which every exported object has."""
    if method == "GetAll":
        return "a{sv}", (dict(properties),)
    if method == "Get" and arguments[1] in properties:
        return "v", (properties[arguments[1]],)
    if method == "Introspect":
        members = [f'<property name="{name}" type="{kind}" access="read"/>' for name, (kind, _) in properties.items()]
        for name, types in methods.items():
            directions = zip(("in", "out"), types, strict=True)
            parts = [f'<arg type="{kind}" direction="{way}"/>' for way, kinds in directions for kind in kinds.split()]
            members.append(f'<method name="{name}">{"".join(parts)}</method>')
        return "s", (f'<node><interface name="{interface}">{"".join(members)}</interface></node>',)
    return None
