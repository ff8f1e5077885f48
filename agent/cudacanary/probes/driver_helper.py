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
from cudacanary.inventory.nvidia.driver import Device, Driver
from cudacanary.model.report import Outcome, Probe
from cudacanary.system.children import Finished, run_child, started_child
from cudacanary.system.host import Variables

_SCRIPT = Path(__file__).with_name("scripts") / "call_driver.py"
# Without the persistence daemon, cuInit takes a few seconds for each GPU.
_TIME_LIMIT_S = 60
# Out of memory, device unavailable, already in use: someone else's job has the GPU.
_TAKEN = (2, 46, 216)


class _NotStarted(Exception):
    """The script never ran, so the driver is not to blame."""


class _Died(Exception):
    pass


@contextlib.contextmanager
def asking_driver(variables: Variables, seconds: float = _TIME_LIMIT_S) -> Iterator[Callable[[], Driver]]:
    """The question is put at once, and the function waits for its answer. cuInit can take as long as the checks."""
    spec = importlib.util.find_spec("pynvml")
    folder = str(Path(spec.origin).parent) if spec and spec.origin else ""
    with started_child(_command("query", folder), variables=variables) as finish:

        @functools.cache
        def answer() -> Driver:
            try:
                return from_plain(Driver, _answer(finish(seconds)))
            except _NotStarted as reason:
                return Driver(not_asked=str(reason))
            except _Died as ending:
                return Driver(failure=str(ending))

        yield answer


def driver_matmul(device: Device, variables: Variables, seconds: float = _TIME_LIMIT_S) -> Probe:
    if device.busy:
        return Probe(Outcome.SKIPPED, f"{device.name} {device.busy}")
    try:
        command = _command("matmul", str(device.ordinal))
        answer = _answer(run_child(command, seconds, variables={**variables, "CUDA_CACHE_DISABLE": "1"}))
    except _NotStarted as reason:
        return Probe(Outcome.SKIPPED, str(reason))
    except _Died as ending:
        return Probe(Outcome.FAILED, f"the driver {ending}")
    if answer.get("code") in _TAKEN:
        return Probe(Outcome.SKIPPED, f"{device.name} is taken: {answer['error']}")
    return Probe(Outcome.FAILED, answer["error"]) if answer else Probe(Outcome.PASSED, device.name)


def _command(*arguments: str) -> list[str | Path]:
    # -I and -S: the environment's PYTHONPATH is not meant for the agent's interpreter.
    return [sys.executable, "-I", "-S", "-B", "-Xutf8", _SCRIPT, *arguments]


def _answer(done: Finished) -> dict[str, Any]:
    lines = done.stdout.splitlines()
    if b"started" not in lines or done.status == 1:  # 1 is an exception in Python, not in the driver
        raise _NotStarted(f"its helper {done.ending}: {done.last_words}")
    for line in reversed(lines):
        if line.startswith(b"{") and line.endswith(b"}"):
            return dict(json.loads(line))
    raise _Died(done.ending)
