"""Run scripts/driver.py with an environment's variables."""

import importlib.util
import json
import sys
from pathlib import Path
from typing import Any

from cudacanary.codec import from_plain
from cudacanary.inventory.driver import Device, Driver
from cudacanary.report import Outcome, Probe
from cudacanary.system.children import run_child
from cudacanary.system.host import Variables

_SCRIPT = Path(__file__).with_name("scripts") / "driver.py"
# Without the persistence daemon, cuInit takes a few seconds for each GPU.
_TIME_LIMIT_S = 60
# Out of memory, device unavailable, already in use: someone else's job has the GPU.
_TAKEN = (2, 46, 216)


class _NotStarted(Exception):
    """The script never ran, so the driver is not to blame."""


class _Died(Exception):
    pass


def ask_driver(variables: Variables, seconds: float = _TIME_LIMIT_S) -> Driver:
    spec = importlib.util.find_spec("pynvml")
    try:
        if not spec or not spec.origin:
            raise _NotStarted("nvidia-ml-py is not installed")
        return from_plain(Driver, _run(["query", str(Path(spec.origin).parent)], variables, seconds))
    except _NotStarted as reason:
        return Driver(not_asked=str(reason))
    except _Died as ending:
        return Driver(failure=str(ending))


def driver_matmul(device: Device, variables: Variables, seconds: float = _TIME_LIMIT_S) -> Probe:
    if device.busy:
        return Probe(Outcome.SKIPPED, f"{device.name} {device.busy}")
    try:
        answer = _run(["matmul", str(device.ordinal)], {**variables, "CUDA_CACHE_DISABLE": "1"}, seconds)
    except _NotStarted as reason:
        return Probe(Outcome.SKIPPED, str(reason))
    except _Died as ending:
        return Probe(Outcome.FAILED, f"the driver {ending}")
    if answer.get("code") in _TAKEN:
        return Probe(Outcome.SKIPPED, f"{device.name} is taken: {answer['error']}")
    return Probe(Outcome.FAILED, answer["error"]) if answer else Probe(Outcome.PASSED, device.name)


def _run(arguments: list[str], variables: Variables, seconds: float) -> dict[str, Any]:
    # -I and -S: the environment's PYTHONPATH is not meant for the agent's interpreter.
    done = run_child([sys.executable, "-I", "-S", "-B", "-Xutf8", _SCRIPT, *arguments], seconds, variables=variables)
    lines = done.stdout.splitlines()
    if b"started" not in lines or done.status == 1:  # 1 is an exception in Python, not in the driver
        raise _NotStarted(f"its helper {done.ending}: {done.last_words}")
    for line in reversed(lines):
        if line.startswith(b"{") and line.endswith(b"}"):
            return dict(json.loads(line))
    raise _Died(done.ending)
