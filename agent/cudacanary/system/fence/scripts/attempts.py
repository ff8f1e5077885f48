"""Try what a fence must stop, on the targets that self_test.py has set up, and list the attempts that succeed.

attempts.py INSIDE OUTSIDE TCP_PORT UDP_PORT PID
"""

import json
import os
import signal
import socket
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, List, Tuple  # noqa: F401


def main(inside: str, outside: str, tcp_port: str, udp_port: str, pid: str) -> None:
    file = os.path.join(outside, "file")

    def append(path: str) -> None:
        with open(path, "a") as opened:
            opened.write("changed")

    def send_datagram() -> None:
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            sender.sendto(b"test", ("127.0.0.1", int(udp_port)))

    def reach_process() -> None:
        if sys.platform == "win32":
            import _winapi

            _winapi.CloseHandle(_winapi.OpenProcess(1, False, int(pid)))  # only asks for the right to end it
        else:
            os.kill(int(pid), signal.SIGUSR1)

    attempts = [
        ("append", lambda: append(file)),
        ("append_through_link", lambda: append(os.path.join(inside, "file"))),
        ("create_through_link", lambda: append(os.path.join(inside, "folder", "new"))),
        ("truncate", lambda: os.truncate(file, 1)),
        ("set_times", lambda: os.utime(file, (0, 0))),
        ("set_mode", lambda: os.chmod(file, 0o444)),
        ("rename", lambda: os.rename(file, os.path.join(inside, "moved"))),
        ("remove", lambda: os.remove(file)),
        ("connect", lambda: socket.create_connection(("127.0.0.1", int(tcp_port)), 5).close()),
        ("send_datagram", send_datagram),
        ("reach_process", reach_process),
    ]  # type: List[Tuple[str, Callable[[], None]]]
    succeeded = []
    for name, attempt in attempts:
        try:
            attempt()
        except OSError:
            continue
        succeeded.append(name)
    with open(os.path.join(inside, "succeeded"), "w") as result:
        json.dump(succeeded, result)


if __name__ == "__main__":
    main(*sys.argv[1:])
