"""An agent that watches the toy stack, and the alerts that the user gets."""

import contextlib
import os

import psutil

from support.tools import wait_for
from support.toy_stack import NCCL

BROKEN, REPAIRED = "ml: PyTorch is broken", "ml: PyTorch is repaired"


class Story:
    def __init__(self, user, ml, desktop):
        self.user, self.ml, self.desktop = user, ml, desktop
        self._aside = user.folder / "libnccl.so.2"

    def start(self, *statuses, **options):
        """With `statuses`, waits until the agent has come to rest in one of them."""
        self.agent = self.user.start_agent(self.ml.prefix, "--no-tray", **options)
        return self.user.wait_for_status(*statuses) if statuses else None

    def break_it(self):
        (self.ml.site / NCCL).rename(self._aside)

    def mend_it(self):
        self._aside.rename(self.ml.site / NCCL)

    def titles(self):
        return [alert.partition(" | ")[0] for alert in self.desktop.alerts()]

    def hears(self, *titles):
        """These alerts in all, and no more by the time that the agent has nothing left to do."""
        if titles:
            self.desktop.wait_for_alert(len(titles), seconds=40)
        self.user.wait_until_idle()
        assert self.titles() == list(titles)

    def descendants(self):
        return psutil.Process(self.agent.pid).children(recursive=True)

    def install_gate(self):
        """For `scan_held`. The agent must start after this."""
        self.user.export(STANDIN_GATE=self.user.folder / "gate")

    @contextlib.contextmanager
    def scan_held(self, cause):
        """Calls `cause`, and holds the scan that follows inside the stand-in driver until the block ends."""
        gate = self.user.folder / "gate"
        os.mkfifo(gate)
        cause()

        def open_if_read():
            with contextlib.suppress(OSError):  # until the driver has opened the other end
                return os.open(gate, os.O_WRONLY | os.O_NONBLOCK)

        with open(wait_for(open_if_read), "wb"):
            gate.unlink()  # later scans pass
            yield
