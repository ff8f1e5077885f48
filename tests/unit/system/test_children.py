"""No child outlives an interrupt."""

import os
import signal
import subprocess
import sys

import pytest

from cudacanary.repair.runner import run_visibly
from cudacanary.system.processes.children import run_child

SLEEPER = (sys.executable, "-c", "import time; time.sleep(60)")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
@pytest.mark.parametrize(
    "run",
    [lambda folder: run_visibly(SLEEPER, os.environ, folder), lambda _: run_child(SLEEPER, 60, variables=os.environ)],
    ids=["installer", "probe"],
)
def test_an_interrupt_while_a_child_starts_kills_the_child(monkeypatch, request, tmp_path, run, number):
    started = []

    class Interrupted(subprocess.Popen):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            started.append(self)
            request.addfinalizer(self.kill)
            signal.raise_signal(number)

    def leave(*_):
        sys.exit(143)

    earlier = signal.signal(number, leave)
    request.addfinalizer(lambda: signal.signal(number, earlier))
    monkeypatch.setattr(subprocess, "Popen", Interrupted)
    with pytest.raises(SystemExit):
        run(tmp_path)
    assert [process.poll() for process in started] == [-signal.SIGKILL]
    assert signal.getsignal(number) is leave
