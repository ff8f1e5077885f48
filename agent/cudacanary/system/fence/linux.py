"""The fence on Linux. Landlock confines files and devices, and seccomp hands the rest to system_calls.py.

Neither needs root or a user namespace. Both apply to one thread and to the children that it starts, so this process's
other threads stay free to answer the program's system calls and to clean up after it.
"""

import contextlib
import glob
import os
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from py_landlock import AccessFs, Landlock, LandlockError, get_abi_version

from cudacanary.messages import say
from cudacanary.system.fence import Enclosure, NoFence
from cudacanary.system.fence.self_test import Start

assert sys.platform == "linux"

_READ = AccessFs.READ_FILE | AccessFs.EXECUTE
_USE_DEVICE = AccessFs.READ_FILE | AccessFs.WRITE_FILE | AccessFs.TRUNCATE | AccessFs.IOCTL_DEV
_ALL_BUT_DEVICES = ~(AccessFs.MAKE_CHAR | AccessFs.MAKE_BLOCK | AccessFs.IOCTL_DEV)
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/*random", "/dev/nvidia*", "/dev/dxg")
# Landlock confines signals from this version on, which came with Linux 6.12.
_CONFINES_SIGNALS = 6


def landlock_version() -> int:
    """Return the version of Landlock's interface. Raises NoFence."""
    try:
        return int(get_abi_version())
    except LandlockError as error:
        raise NoFence(say("it needs Landlock, which comes with Linux 5.13 and may be turned off")) from error


@contextlib.contextmanager
def fence_around(enclosure: Enclosure) -> Iterator[Start]:
    """Yield a function that starts children inside the fence. Raises NoFence or OSError."""
    checks_signals = landlock_version() < _CONFINES_SIGNALS
    try:
        from cudacanary.system.fence.system_calls import Supervisor
    except RuntimeError as error:  # from pyseccomp
        raise NoFence(say("it needs libseccomp, which is not installed")) from error
    supervisor = Supervisor(enclosure.writable, checks_signals=checks_signals)

    def start(argv: Sequence[str]) -> subprocess.Popen[bytes]:
        place, variables, null = enclosure.folder, enclosure.variables, nothing_to_read
        return subprocess.Popen(argv, env=variables, cwd=place, stdin=null, start_new_session=True)

    # If memory runs out, the kernel ends this program, and none of the user's.
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    with open(os.devnull) as nothing_to_read, ThreadPoolExecutor(1) as fenced, contextlib.closing(supervisor):
        fenced.submit(_confine_files, enclosure.writable).result()
        fenced.submit(supervisor.filter.load).result()
        threading.Thread(target=supervisor.serve, daemon=True).start()
        yield lambda argv: fenced.submit(start, argv).result()


def _confine_files(writable: str) -> None:
    """Let this thread read every file, write only in one folder, and use no device but the GPU."""
    rules = Landlock(strict=False).allow_all_network()
    rules.add_path_rule("/", access=AccessFs.READ_DIR)
    rules.add_path_rule(*(path for path in Path("/").iterdir() if path.name != "dev" and path.exists()), access=_READ)
    rules.add_path_rule(*(path for each in _DEVICES for path in glob.glob(each)), access=_USE_DEVICE)
    # CUDA names its threads through /proc, and DataLoader's workers share tensors through /dev/shm.
    rules.add_path_rule("/proc", access=AccessFs.WRITE_FILE | AccessFs.TRUNCATE)
    rules.add_path_rule(writable, *glob.glob("/dev/shm"), access=_ALL_BUT_DEVICES)
    rules.apply()
