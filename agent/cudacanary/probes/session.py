"""The probes of one diagnosis: each GPU through the driver, then each framework."""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property

from msgspec import Struct

from cudacanary.frameworks.recipe import Build
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.driver import Device, Driver
from cudacanary.model.culprits import GpuRef, PackageRef
from cudacanary.model.finding import Finding, Severity, Step
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import Advice
from cudacanary.model.report import Outcome, Probe
from cudacanary.probes.driver_helper import driver_matmul
from cudacanary.probes.framework_run import Trial, try_add_on, try_framework
from cudacanary.probes.script_run import has_room
from cudacanary.probes.symptoms import lacks_driver
from cudacanary.sentences import probes as say
from cudacanary.sentences.message import Message
from cudacanary.system.host import Variables


class AddOnImport(Struct, frozen=True):
    """What to import to see whether an add-on loads."""

    package: PackageRef
    modules: tuple[str, ...]
    suspects: tuple[str, ...]
    """The files that the replay could not load."""
    accepts_framework: bool
    """Whether its requirements allow this release of the framework."""
    is_new: bool
    """Whether the framework's last working state had no release of it."""


class ProbeSession(Struct, dict=True):
    inventory: Inventory
    driver: Driver
    has_gpu: bool
    """Whether the machine has, or had, an NVIDIA GPU, working or not."""
    launch_variables: Sequence[Variables]
    """What each kernel.json and .env adds."""
    progress: Callable[[Message], None]
    retry_later: bool = False
    """Set when a test was put off, as it is for a busy GPU."""

    @cached_property
    def _matmuls(self) -> list[tuple[Device, Probe]]:
        """The driver's test of each GPU. It opens a context on each, so only a CUDA build may ask for it."""
        results = []
        for device in self.driver.usable:
            self.progress(say.MULTIPLYING(gpu=device.name))
            results.append((device, driver_matmul(device, self.inventory.variables)))
        return results

    def failing_gpus(self) -> list[Finding]:
        return [
            Finding(
                Kind.GPU_TEST_FAILED,
                Severity.ERROR,
                say.MATMUL_FAILED(gpu=device.name, number=device.ordinal, error=probe.detail),
                (GpuRef(f"GPU {device.ordinal}"),),
                Advice(say.SUSPECT_THE_GPU()),
                (say.ONLY_THE_DRIVER(),),
            )
            for device, probe in self._matmuls
            if probe.outcome is Outcome.FAILED
        ]

    def try_build(self, build: Build, prelude: str | None, predicted: Collection[Kind]) -> tuple[Trial, Probe]:
        """Run a framework's test. `predicted` are the kinds of finding that the checks have for it."""
        if not has_room():
            self.retry_later = True
            return Trial(), Probe(Outcome.SKIPPED, say.NO_ROOM_ON_DISK())
        has_cuda = bool(build.cuda) and Kind.NO_CUDA_BUILD not in predicted
        device = self._working_gpu() if has_cuda and build.recipe.has_gpu_test else None
        label = build.recipe.label
        self.progress(say.RUNNING_ON(label=label, gpu=device.name) if device else say.RUNNING(label=label))
        python = self.inventory.environment.python
        if build.recipe.has_gpu_test:
            trial = try_framework(
                build.name, python, self.seeing_only(device), "gpu" if device else "none", prelude=prelude
            )
        else:
            trial = try_add_on([build.recipe.module], [], python, self.seeing_only(None))
        if failure := trial.failure:
            if lacks_driver(failure.error) and self.driver.init_code is None:
                return Trial(), Probe(Outcome.SKIPPED, say.NEEDS_DRIVER())
            if failure.timed_out and failure.step is Step.GPU and Kind.GPU_NEEDS_COMPILING in predicted:
                return Trial(trial.passed), Probe(Outcome.SKIPPED, say.COMPILING_TOO_SLOW())
            return trial, Probe(Outcome.FAILED, failure.error)
        if device and Step.GPU in trial.passed:
            right = (
                say.BOTH_RIGHT(gpu=device.name)
                if "convolution" in trial.computed
                else say.MATMUL_RIGHT(gpu=device.name)
            )
            return trial, Probe(Outcome.PASSED, right)
        if not build.recipe.has_gpu_test:
            reason = say.NO_TEST_FOR_IT()
        elif has_cuda:
            reason = self._why_no_gpu_run(trial)
        else:
            reason = say.NO_CUDA_LIBRARIES() if build.cuda else say.NO_CUDA_BUILD()
        return trial, Probe(Outcome.SKIPPED, say.ONLY_IMPORTS(reason=reason))

    def try_add_on(self, add_on: AddOnImport, build: Build) -> Trial:
        self.progress(say.IMPORTING(package=add_on.package))
        python = self.inventory.environment.python
        return try_add_on([build.name, *add_on.modules], add_on.suspects, python, self.seeing_only(None))

    @property
    def idle_gpu(self) -> Device | None:
        return next((device for device in self.driver.usable if not device.busy), None)

    def why_no_idle_gpu(self) -> Message | None:
        """What keeps a test from the GPU, on a machine that has one. A busy one is tried again later."""
        if self.idle_gpu or not self.has_gpu:
            return None
        self.retry_later |= bool(self.driver.usable)
        return self.driver.usable[0].busy if self.driver.usable else say.NO_GPU()

    def _working_gpu(self) -> Device | None:
        return next((device for device, probe in self._matmuls if probe.outcome is Outcome.PASSED), None)

    def seeing_only(self, device: Device | None) -> Variables:
        """The variables with every other GPU hidden, so that the framework cannot open a context on a busy one."""
        variables, chosen = self.inventory.variables, "-1"
        if device and device.ordinal is not None:
            visible = variables.get("CUDA_VISIBLE_DEVICES", "").split(",")
            chosen = visible[device.ordinal].strip() if any(visible[device.ordinal :]) else str(device.ordinal)
        return {**variables, "CUDA_VISIBLE_DEVICES": chosen}

    def _why_no_gpu_run(self, trial: Trial) -> Message:
        skipped = [probe.detail for _, probe in self._matmuls if probe.outcome is Outcome.SKIPPED]
        if trial.crowded_out or skipped:
            self.retry_later = True
            return say.NO_ROOM_ON_GPU() if trial.crowded_out else skipped[0]
        return say.GPU_FAILED() if self._matmuls else say.NO_GPU()
