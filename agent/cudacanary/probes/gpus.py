"""Ask the NVIDIA driver in a child process, and find the GPUs that are idle and pass the driver's own test."""

import contextlib
import functools
import importlib.util
import json
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import Struct

from cudacanary.codec import from_plain
from cudacanary.errors import CanaryError
from cudacanary.inventory.nvidia.driver import Device, Driver
from cudacanary.messages import Message, say, verbatim
from cudacanary.model.culprits import GpuRef
from cudacanary.model.finding import Finding, Kind, Severity
from cudacanary.model.remedies import Advice
from cudacanary.model.report import Outcome, Probe
from cudacanary.system.host import Variables
from cudacanary.system.processes.children import Finished, run_child, started_child

_SCRIPT = Path(__file__).with_name("scripts") / "call_driver.py"
# Without the persistence daemon, cuInit takes a few seconds for each GPU.
_TIME_LIMIT_S = 60
# Out of memory, device unavailable, already in use: someone else's job has the GPU.
_TAKEN = (2, 46, 216)
# The driver's PTX compiler is not installed, or is turned off. Machine code still runs.
_CANNOT_COMPILE = (221, 223)
_NO_COMPILER = Probe(Outcome.SKIPPED, say("the driver's PTX compiler is missing or turned off"))


class _NotStarted(CanaryError):
    """The script never ran or was killed, so the driver is not to blame."""


class _Died(CanaryError):
    """The driver crashed or hung in the script."""


class Gpus(Struct, frozen=True, dict=True):
    """The GPUs during one diagnosis: which are idle, and which pass the driver's matmul test.

    A reading of a GPU's load covers a second at most, so it is taken anew before each child that may use a GPU.
    """

    driver: Driver
    variables: Variables
    unfit: Collection[Device]
    """The GPUs on which no framework is tested."""
    progress: Callable[[Message], None]

    @property
    def fit(self) -> list[Device]:
        return [device for device in self.driver.usable if device not in self.unfit]

    @cached_property
    def matmuls(self) -> dict[Device, Probe]:
        """The driver's test result for each GPU. Read this only for CUDA builds: it opens a context on each GPU."""
        return {device: self._confirmed_matmul(device) for device in self.driver.usable}

    @property
    def working(self) -> list[Device]:
        """The GPUs that passed the driver's test, or that cannot compile it."""
        results = ((device, self.matmuls[device]) for device in self.fit)
        return [device for device, probe in results if probe.outcome is Outcome.PASSED or probe == _NO_COMPILER]

    def failures(self) -> list[Finding]:
        return [_matmul_failure(gpu, probe) for gpu, probe in self.matmuls.items() if probe.outcome is Outcome.FAILED]

    def first_idle(self, devices: Sequence[Device]) -> tuple[Device | None, Message | None]:
        """Return the first of these GPUs that is idle right now, or else why the first is busy."""
        now = self._with_present_load(devices)
        idle = next((device for device in now if not device.busy), None)
        return idle, now[0].busy if now and not idle else None

    def _with_present_load(self, devices: Sequence[Device]) -> list[Device]:
        if not devices:
            return []
        with asking_driver(self.variables) as answer:
            present = {device.ordinal: device for device in answer().usable}
        return [present.get(device.ordinal, device) for device in devices]

    def _confirmed_matmul(self, device: Device) -> Probe:
        def run() -> Probe:
            return driver_matmul(self._with_present_load([device])[0], self.variables)

        self.progress(say("multiplying on {gpu}", gpu=device.name))
        return run() if (probe := run()).outcome is Outcome.FAILED else probe


@contextlib.contextmanager
def asking_driver(variables: Variables, seconds: float = _TIME_LIMIT_S) -> Iterator[Callable[[], Driver]]:
    """Start querying the driver, which can take as long as the checks. Yield a function that waits for the answer."""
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
    if answer.get("code") in _CANNOT_COMPILE:
        return _NO_COMPILER
    if answer.get("code") in _TAKEN:
        return Probe(Outcome.SKIPPED, say("{gpu} is taken: {error}", gpu=device.name, error=answer["error"]))
    return Probe(Outcome.FAILED, verbatim(answer["error"])) if answer else Probe(Outcome.PASSED, verbatim(device.name))


def unsupported_extra_gpus(driver: Driver, findings: Iterable[Finding]) -> list[Device]:
    """Return the GPUs after the first that a build has no code for, such as an old card for the display."""
    culprits = (culprit for finding in findings if finding.kind is Kind.GPU_UNSUPPORTED for culprit in finding.culprits)
    names = {culprit.name for culprit in culprits if isinstance(culprit, GpuRef)}
    architectures = {device.architecture for device in driver.usable if device.name in names}
    return [device for device in driver.usable[1:] if device.architecture in architectures]


def _matmul_failure(gpu: Device, probe: Probe) -> Finding:
    number = gpu.ordinal
    message = say("{gpu} (GPU {number}) failed a matmul: {error}", gpu=gpu.name, number=number, error=probe.detail)
    advice = Advice(say("Restart the computer. If it fails again, reinstall the NVIDIA driver, then suspect the GPU."))
    detail = say("This test uses only the driver, so no Python package is to blame.")
    return Finding(Kind.GPU_TEST_FAILED, Severity.ERROR, message, (GpuRef(f"GPU {number}"),), advice, (detail,))


def _command(*arguments: str) -> list[str | Path]:
    # -I and -S: the environment's PYTHONPATH is not meant for the agent's interpreter.
    return [sys.executable, "-I", "-S", "-B", "-Xutf8", _SCRIPT, *arguments]


def _answer(done: Finished) -> dict[str, Any]:
    lines = done.stdout.splitlines()
    helper = say("its helper")
    if b"started" not in lines or done.status == 1:  # 1 is an exception in Python, not in the driver
        raise _NotStarted(say("{ending}: {last_words}", ending=done.ending(helper), last_words=done.last_words))
    if done.was_killed:
        raise _NotStarted(done.ending(helper))
    for line in reversed(lines):
        if line.startswith(b"{") and line.endswith(b"}"):
            return dict(json.loads(line))
    raise _Died(done.ending(say("The NVIDIA driver")))
