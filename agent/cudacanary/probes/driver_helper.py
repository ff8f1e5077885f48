"""Run scripts/call_driver.py with an environment's variables."""

import contextlib
import functools
import importlib.util
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from cudacanary.codec import from_plain
from cudacanary.errors import CanaryError
from cudacanary.inventory.nvidia.driver import Device, Driver
from cudacanary.model.report import Outcome, Probe
from cudacanary.sentences import common
from cudacanary.sentences import probes as say
from cudacanary.sentences.message import verbatim
from cudacanary.system.children import Finished, run_child, started_child
from cudacanary.system.host import Variables

_SCRIPT = Path(__file__).with_name("scripts") / "call_driver.py"
# Without the persistence daemon, cuInit takes a few seconds for each GPU.
_TIME_LIMIT_S = 60
# Out of memory, device unavailable, already in use: someone else's job has the GPU.
_TAKEN = (2, 46, 216)


class _NotStarted(CanaryError):
    """The script never ran or was killed, so the driver is not to blame."""


class _Died(CanaryError):
    """The driver crashed or hung in the script."""


@contextlib.contextmanager
def asking_driver(variables: Variables, seconds: float = _TIME_LIMIT_S) -> Iterator[Callable[[], Driver]]:
    """Ask the driver for its GPUs, and give a function that waits for the answer.

    That can take as long as the checks.
    """
    spec = importlib.util.find_spec("pynvml")
    folder = str(Path(spec.origin).parent) if spec and spec.origin else ""
    with started_child(_command("query", folder), variables=variables) as finish:

        @functools.cache
        def answer() -> Driver:
            try:
                return from_plain(Driver, _answer(finish(seconds)))
            except _NotStarted as reason:
                return Driver(not_asked=reason.message)
            except _Died as ending:
                return Driver(failure=ending.message)

        yield answer


def driver_matmul(device: Device, variables: Variables, seconds: float = _TIME_LIMIT_S) -> Probe:
    if device.busy:
        return Probe(Outcome.SKIPPED, device.busy)
    try:
        command = _command("matmul", str(device.ordinal))
        answer = _answer(run_child(command, seconds, variables={**variables, "CUDA_CACHE_DISABLE": "1"}))
    except _NotStarted as reason:
        return Probe(Outcome.SKIPPED, reason.message)
    except _Died as ending:
        return Probe(Outcome.FAILED, ending.message)
    if answer.get("code") in _TAKEN:
        return Probe(Outcome.SKIPPED, say.GPU_TAKEN(gpu=device.name, error=answer["error"]))
    return Probe(Outcome.FAILED, verbatim(answer["error"])) if answer else Probe(Outcome.PASSED, verbatim(device.name))


def _command(*arguments: str) -> list[str | Path]:
    # -I and -S: the environment's PYTHONPATH is not meant for the agent's interpreter.
    return [sys.executable, "-I", "-S", "-B", "-Xutf8", _SCRIPT, *arguments]


def _answer(done: Finished) -> dict[str, Any]:
    lines = done.stdout.splitlines()
    if b"started" not in lines or done.status == 1:  # 1 is an exception in Python, not in the driver
        raise _NotStarted(common.WITH_LAST_WORDS(ending=done.ending(say.THE_HELPER()), last_words=done.last_words))
    if done.was_killed:
        raise _NotStarted(done.ending(say.THE_HELPER()))
    for line in reversed(lines):
        if line.startswith(b"{") and line.endswith(b"}"):
            return dict(json.loads(line))
    raise _Died(done.ending(say.THE_DRIVER()))
