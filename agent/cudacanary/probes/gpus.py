"""The GPUs as the probes of one diagnosis find them: which are idle, and which pass the driver's own test."""

from collections.abc import Callable, Collection, Iterable
from functools import cached_property

from msgspec import Struct

from cudacanary.inventory.nvidia.driver import Device, Driver
from cudacanary.model.culprits import GpuRef
from cudacanary.model.finding import Finding, Severity
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import Advice
from cudacanary.model.report import Outcome, Probe
from cudacanary.probes.driver_helper import asking_driver, driver_matmul
from cudacanary.sentences import probes as say
from cudacanary.sentences.message import Message
from cudacanary.system.host import Variables


def unfit_spares(driver: Driver, findings: Iterable[Finding]) -> list[Device]:
    """The GPUs after the first that a build has no code for, such as an old card for the display."""
    culprits = (culprit for finding in findings if finding.kind is Kind.GPU_UNSUPPORTED for culprit in finding.culprits)
    names = {culprit.name for culprit in culprits if isinstance(culprit, GpuRef)}
    architectures = {device.architecture for device in driver.usable if device.name in names}
    return [device for device in driver.usable[1:] if device.architecture in architectures]


class Gpus(Struct, frozen=True, dict=True):
    driver: Driver
    variables: Variables
    unfit: Collection[Device]
    """No framework is sent to these."""
    progress: Callable[[Message], None]

    @property
    def fit(self) -> list[Device]:
        return [device for device in self.driver.usable if device not in self.unfit]

    @property
    def idle(self) -> Device | None:
        return next((device for device in self.fit if not device.busy), None)

    @cached_property
    def matmuls(self) -> dict[Device, Probe]:
        """The driver's test of each GPU. It opens a context on each, so only a CUDA build may ask for it."""
        return {device: self._confirmed_matmul(device) for device in self.driver.usable}

    @property
    def working(self) -> Device | None:
        return next((device for device in self.fit if self.matmuls[device].outcome is Outcome.PASSED), None)

    def failures(self) -> list[Finding]:
        return [
            Finding(
                Kind.GPU_TEST_FAILED,
                Severity.ERROR,
                say.MATMUL_FAILED(gpu=device.name, number=device.ordinal, error=probe.detail),
                (GpuRef(f"GPU {device.ordinal}"),),
                Advice(say.SUSPECT_THE_GPU()),
                (say.ONLY_THE_DRIVER(),),
            )
            for device, probe in self.matmuls.items()
            if probe.outcome is Outcome.FAILED
        ]

    def has_become_busy(self, device: Device) -> Message | None:
        """Ask the driver afresh, since a job may have taken the GPU while a test was starting."""
        with asking_driver(self.variables) as answer:
            return next((each.busy for each in answer().usable if each.ordinal == device.ordinal), None)

    def _confirmed_matmul(self, device: Device) -> Probe:
        self.progress(say.MULTIPLYING(gpu=device.name))
        probe = driver_matmul(device, self.variables)
        return driver_matmul(device, self.variables) if probe.outcome is Outcome.FAILED else probe
