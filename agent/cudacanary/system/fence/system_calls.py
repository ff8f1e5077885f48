"""Judge the system calls that Landlock does not cover, or covers only on new kernels.

seccomp pauses each such call until the `Supervisor` has answered. An allowed call reads its arguments again afterwards,
so a program that means harm could change them in between.
"""

import contextlib
import errno
import ipaddress
import os
import re
import shutil
import socket
import sys
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import pyseccomp
from pyseccomp import EQ, ERRNO, GT, MASKED_EQ, NE, NOTIFY, Arg

assert sys.platform == "linux"


class _Target(NamedTuple):
    """Which arguments of a call name the file that it changes."""

    descriptor: int | None
    """The folder that a relative path starts from, or the file itself if there is no path."""
    path: int | None
    follows_link: bool = True


_BY_PATH, _BY_DESCRIPTOR, _BY_BOTH = _Target(None, 0), _Target(0, None), _Target(0, 1)
_ENTRY, _ENTRY_AT = _Target(None, 0, follows_link=False), _Target(0, 1, follows_link=False)
_CHANGES = {
    **dict.fromkeys(("chmod", "chown", "truncate", "utime", "utimes", "setxattr", "removexattr"), (_BY_PATH,)),
    **dict.fromkeys(("fchmod", "fchown", "fsetxattr", "fremovexattr"), (_BY_DESCRIPTOR,)),
    **dict.fromkeys(("fchmodat", "fchownat", "futimesat", "utimensat"), (_BY_BOTH,)),
    **dict.fromkeys(("lchown", "lsetxattr", "lremovexattr", "unlink", "rmdir"), (_ENTRY,)),
    "unlinkat": (_ENTRY_AT,),
    "rename": (_ENTRY, _Target(None, 1, follows_link=False)),
    **dict.fromkeys(("renameat", "renameat2"), (_ENTRY_AT, _Target(2, 3, follows_link=False))),
    "link": (_BY_PATH, _Target(None, 1, follows_link=False)),
    "linkat": (_BY_BOTH, _Target(2, 3, follows_link=False)),
}
_CREATIONS = {
    **dict.fromkeys(("mkdir", "mknod"), _ENTRY),
    **dict.fromkeys(("mkdirat", "mknodat"), _ENTRY_AT),
    "symlink": _Target(None, 1, follows_link=False),
    "symlinkat": _Target(1, 2, follows_link=False),
}
# The argument that holds the flag AT_SYMLINK_NOFOLLOW.
_NO_FOLLOW_IN, _AT_SYMLINK_NOFOLLOW, _AT_FDCWD = {"fchownat": 4, "utimensat": 3}, 0x100, -100
# Each with the argument that holds its flags.
_OPENS = {"open": (_BY_PATH, 1), "openat": (_BY_BOTH, 2)}
# Each with the argument that holds its address. The length follows it.
_ADDRESSES = {"connect": 1, "bind": 1, "sendto": 4}
_SIGNALS = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo")
# Newer forms of the calls above. Libraries fall back to the old ones. The numbers are the same on every processor, and
# stand for fchmodat2, setxattrat, removexattrat and file_setattr, which an older libseccomp cannot name.
_WITHHELD: tuple[str | int, ...] = ("openat2", "io_uring_setup", 452, 463, 466, 469)
_FAMILIES = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK)
# The NVIDIA driver's daemons, and the services that look up users' names.
_SYSTEM_SOCKETS = re.compile(r"/(var/)?run/(nvidia-|systemd/userdb/)|/tmp/nvidia-mps/|/var/lib/sss/pipes/nss")
# People run their own servers on lower ports, and their browsers would reach the program. PyTorch uses higher.
_FIRST_FREE_PORT = 12_000
_SHARED_MEMORY = Path(os.path.realpath("/dev/shm"))
_CONTINUE, _PATH_MAX = 1, 4096


class Supervisor:
    def __init__(self, writable: str, *, checks_signals: bool) -> None:
        self.filter = _filter(checks_signals=checks_signals)
        self._writable = Path(writable)
        self._own_shared_memory: set[Path] = set()

    def serve(self) -> None:
        """Answer calls for as long as this process lives. A call that cannot be read is refused."""
        while True:
            with contextlib.suppress(OSError):  # the caller has died, or a signal has interrupted it
                call = self.filter.receive_notify()
                try:
                    name = pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, call.syscall).decode()
                    error = 0 if self._allows(name, call.pid, call.syscall_args) else errno.EACCES
                except ConnectionRefusedError:
                    error = errno.ECONNREFUSED
                except (OSError, ValueError, OverflowError, psutil.Error):
                    error = errno.EACCES
                flags = 0 if error else _CONTINUE
                self.filter.respond_notify(pyseccomp.NotificationResponse(-error, flags, call.id, 0))

    def close(self) -> None:
        """Delete the shared memory that a program leaves behind when it is ended."""
        for path in tuple(self._own_shared_memory):
            shutil.rmtree(path, ignore_errors=True)
            with contextlib.suppress(OSError):
                path.unlink()

    def _allows(self, name: str, pid: int, arguments: list[int]) -> bool:
        if name in _SIGNALS:
            target = _signed(arguments[0])  # 0 is the caller's own group, and a negative number is another group
            return target == 0 or (target != -1 and psutil.Process() in psutil.Process(abs(target)).parents())
        if (at := _ADDRESSES.get(name)) is not None:
            return self._allows_address(name, pid, _read(pid, arguments[at], min(arguments[at + 1], _PATH_MAX)))
        if name in _OPENS:
            return self._allows_open(pid, arguments, *_OPENS[name])
        if name in _CREATIONS:
            return os.path.lexists(path := _path_of(_CREATIONS[name], pid, arguments)) or self._may_change(path)
        no_follow = name in _NO_FOLLOW_IN and arguments[_NO_FOLLOW_IN[name]] & _AT_SYMLINK_NOFOLLOW
        targets = (each._replace(follows_link=False) if no_follow else each for each in _CHANGES[name])
        return all(self._may_change(_path_of(each, pid, arguments)) for each in targets)

    def _allows_open(self, pid: int, arguments: list[int], target: _Target, flags_at: int) -> bool:
        flags, entry = arguments[flags_at], _path_of(target._replace(follows_link=False), pid, arguments)
        if entry.is_relative_to("/proc") or entry.parent == Path("/dev"):  # such as /dev/stdout, which Landlock judges
            return True
        path = Path(os.path.realpath(entry))
        is_replaced = flags & os.O_TRUNC and flags & os.O_CREAT and entry.is_relative_to(self._writable)
        if is_replaced and path.is_file() and not path.is_relative_to(self._writable):
            entry.unlink()  # a link to a large file, such as the last checkpoint. The program writes a new one
            return True
        return self._may_change(path) or path.is_char_device()

    def _may_change(self, path: Path) -> bool:
        if _SHARED_MEMORY in path.parents and not path.is_relative_to(self._writable):
            # Landlock has to allow this whole folder, but the user may keep data in it.
            top = _SHARED_MEMORY / path.relative_to(_SHARED_MEMORY).parts[0]
            if not os.path.lexists(top):
                self._own_shared_memory.add(top)
            return top in self._own_shared_memory
        # A call that cannot succeed gets its usual error, which programs expect.
        return path.is_relative_to(self._writable) or not os.path.lexists(path)

    def _allows_address(self, name: str, pid: int, address: bytes) -> bool:
        family = int.from_bytes(address[:2], sys.byteorder)
        if family == socket.AF_UNIX and name != "bind" and address[2:3] != b"\0":
            path = os.path.join(f"/proc/{pid}/cwd", os.fsdecode(address[2:].partition(b"\0")[0]))
            return Path(os.path.realpath(path)).is_relative_to(self._writable) or bool(_SYSTEM_SOCKETS.match(path))
        if family == socket.AF_UNIX and name != "bind":
            return "@" + os.fsdecode(address[3:]).replace("\0", "@") in (each.laddr for each in _own_sockets("unix"))
        if family not in (socket.AF_INET, socket.AF_INET6):
            return True
        port = int.from_bytes(address[2:4], "big")
        if name == "bind":
            return port == 0 or port >= _FIRST_FREE_PORT
        host = ipaddress.ip_address(address[4:8] if family == socket.AF_INET else address[8:24])
        host = getattr(host, "ipv4_mapped", None) or host
        local = {each.address for interface in psutil.net_if_addrs().values() for each in interface}
        if not (host.is_loopback or host.is_unspecified or str(host) in local):
            return False
        # A worker may come before its own server listens, and tries again only after the usual error.
        if port >= _FIRST_FREE_PORT and not _listens_on(port, psutil.net_connections("tcp")):
            raise ConnectionRefusedError
        return _listens_on(port, _own_sockets("tcp"))


def _filter(*, checks_signals: bool) -> Any:
    rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    for name in (*_CHANGES, *_CREATIONS, "connect", "bind"):
        rules.add_rule(NOTIFY, name)
    rules.add_rule(NOTIFY, "sendto", Arg(_ADDRESSES["sendto"], NE, 0))
    for name, (_, flags_at) in _OPENS.items():
        for flag in (os.O_WRONLY, os.O_RDWR, os.O_TRUNC):
            rules.add_rule(NOTIFY, name, Arg(flags_at, MASKED_EQ, flag, flag))
    for name in _SIGNALS if checks_signals else ():
        rules.add_rule(NOTIFY, name, Arg(2 if "tg" in name else 1, NE, 0))  # signal 0 only asks whether it exists
    for call in (*_WITHHELD, *(["pidfd_send_signal"] if checks_signals else [])):
        rules.add_rule(ERRNO(errno.ENOSYS), call)
    # Only a stream has to connect before it sends, so the network's other kinds of socket are refused outright.
    refuse = ERRNO(errno.EACCES)
    for family in (socket.AF_INET, socket.AF_INET6):
        for kind in set(range(16)) - {socket.SOCK_STREAM}:
            rules.add_rule(refuse, "socket", Arg(0, EQ, family), Arg(1, MASKED_EQ, 15, kind))
    for number in set(range(max(_FAMILIES))) - set(_FAMILIES):
        rules.add_rule(refuse, "socket", Arg(0, EQ, number))
    rules.add_rule(refuse, "socket", Arg(0, GT, max(_FAMILIES)))
    return rules


def _listens_on(port: int, sockets: list[Any]) -> bool:
    return any(each.status == psutil.CONN_LISTEN and each.laddr.port == port for each in sockets)


def _own_sockets(kind: str) -> list[Any]:
    sockets = []
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            sockets += process.net_connections(kind)
    return sockets


def _path_of(target: _Target, pid: int, arguments: list[int]) -> Path:
    """Return the real path that a call names, as the calling process sees it."""
    descriptor = _AT_FDCWD if target.descriptor is None else _signed(arguments[target.descriptor])
    start = f"/proc/{pid}/cwd" if descriptor == _AT_FDCWD else f"/proc/{pid}/fd/{descriptor}"
    pointer = 0 if target.path is None else arguments[target.path]
    name = os.fsdecode(_read(pid, pointer, _PATH_MAX).partition(b"\0")[0]) if pointer else ""
    path = Path(start, re.sub(r"^/(proc/self|proc/thread-self|dev(?=/fd/))(?=/)", f"/proc/{pid}", name))
    if target.follows_link or not name or path.name == ".." or name.endswith(("/", "/.")):
        return Path(os.path.realpath(path))
    return Path(os.path.realpath(path.parent), path.name)


def _read(pid: int, address: int, size: int) -> bytes:
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, address)


def _signed(argument: int) -> int:
    """Return an argument of the C type `int`."""
    return int.from_bytes((argument & 0xFFFFFFFF).to_bytes(4, "big"), "big", signed=True)
