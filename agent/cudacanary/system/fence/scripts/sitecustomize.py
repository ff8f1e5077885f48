"""Stop Python's connections, and every child but Python itself. The Windows fence puts this file on PYTHONPATH.

Python runs it at each start, so it holds in the program's own children too. It needs the audit hooks of Python 3.8.
"""

import errno
import os
import sys
import weakref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Tuple

LOCAL_HOSTS = ("127.0.0.1", "::1", "localhost")
OTHER_WAYS_TO_START = ("os.system", "os.exec", "os.spawn", "os.posix_spawn", "os.startfile")
bound_sockets = weakref.WeakSet()  # type: weakref.WeakSet[Any]


def refuse(what: object) -> None:
    raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(what))


def check_address(address: "Any") -> None:
    """Allow only this process's own sockets. asyncio connects to one of those to wake itself."""
    ports = [each.getsockname()[1] for each in bound_sockets if each.fileno() >= 0]
    if not (isinstance(address, tuple) and address[0] in LOCAL_HOSTS and address[1] in ports):
        refuse(address)


def is_python(program: "Any", command: "Any") -> bool:
    """Return whether a child is this Python. On Windows, the command is one string."""
    pythons = {sys.executable, getattr(sys, "_base_executable", sys.executable)}
    if program:
        return os.fsdecode(program) in pythons
    return any(command.lstrip('"').startswith(python) for python in pythons)


def on_event(event: str, arguments: "Tuple[Any, ...]") -> None:
    if event == "socket.bind":
        if not isinstance(arguments[1], tuple) or arguments[1][1]:  # a fixed port may be one that the user needs
            refuse(arguments[1])
        bound_sockets.add(arguments[0])
    elif event in ("socket.connect", "socket.sendto", "socket.sendmsg") and arguments[1] is not None:
        check_address(arguments[1])
    elif event in ("socket.getaddrinfo", "socket.gethostbyname") and arguments[0] not in (None, "") + LOCAL_HOSTS:
        refuse(arguments[0])
    elif event in OTHER_WAYS_TO_START or (event == "subprocess.Popen" and not is_python(*arguments[:2])):
        refuse(arguments[0] or arguments[1])


def guard_asyncio() -> None:
    """Check asyncio's connections too. On Windows it makes them with ConnectEx, which raises no audit event."""
    if sys.platform == "win32":
        from asyncio.windows_events import IocpProactor

        connect = IocpProactor.connect

        def checked_connect(self: "Any", connection: "Any", address: "Any") -> "Any":
            check_address(address)
            return connect(self, connection, address)

        IocpProactor.connect = checked_connect  # type: ignore[method-assign, assignment]


if __name__ == "sitecustomize":
    guard_asyncio()
    sys.addaudithook(on_event)
