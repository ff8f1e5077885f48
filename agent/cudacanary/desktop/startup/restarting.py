"""Start the agent again when it dies, as systemd does for a unit and no desktop does for its entries."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence

FLAG = "--restart"
PAUSE_S = 5
# It was told to stop, another agent runs, or a shell says that its Python is gone.
_FINAL = (0, 2, 126, 127)


def keep_running(argv: Sequence[str]) -> int:
    if sys.platform != "win32":
        # A waiting shell takes a tenth of the memory of a waiting Python.
        final = "|".join(map(str, _FINAL))
        loop = f'while :; do "$@"; status=$?; case $status in {final}) exit $status;; esac; sleep {PAUSE_S}; done'
        os.execv("/bin/sh", ["sh", "-c", loop, "cudacanary", *argv])
    while (status := subprocess.call(argv)) not in _FINAL:
        time.sleep(PAUSE_S)
    return status
