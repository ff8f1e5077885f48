"""The probes of one diagnosis: each GPU through the driver, then each framework."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

from cudacanary.checks.summary import AddOnImport
from cudacanary.frameworks.recipe import Build
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.driver import Device, Driver
from cudacanary.model.report import Finding, Fix, Outcome, Probe, Severity, Step
from cudacanary.probes.driver_helper import driver_matmul
from cudacanary.probes.framework_run import Trial, has_room, try_add_on, try_framework


@dataclass
class ProbeSession:
    inventory: Inventory
    driver: Driver
    progress: Callable[[str], None]
    retry_later: bool = False
    """Set when a GPU was too busy to be tested."""

    @cached_property
    def _matmuls(self) -> list[tuple[Device, Probe]]:
        results = []
        for device in self.driver.usable:
            self.progress(f"multiplying on {device.name}")
            results.append((device, driver_matmul(device, self.inventory.variables)))
        return results

    def driver_findings(self) -> list[Finding]:
        fix = Fix("Restart the computer. If it fails again, reinstall the NVIDIA driver, then suspect the GPU.")
        return [
            Finding(
                "gpu-test-failed",
                Severity.ERROR,
                f"{device.name} (GPU {device.ordinal}) failed a matmul: {probe.detail}",
                "This test uses only the driver, so no Python package is to blame.",
                (f"GPU {device.ordinal}",),
                fix,
                machine_wide=True,
            )
            for device, probe in self._matmuls
            if probe.outcome is Outcome.FAILED
        ]

    def try_build(self, build: Build, prelude: str, predicted: Collection[str]) -> tuple[Trial, Probe]:
        """`predicted` has the ids of the checks' findings."""
        if not has_room():
            self.retry_later = True
            return Trial(), Probe(Outcome.SKIPPED, "the disk that holds temporary files is full")
        has_cuda = build.cuda and "no-cuda-build" not in predicted
        good = (device for device, probe in self._matmuls if probe.outcome is Outcome.PASSED)
        device = next(good, None) if has_cuda else None
        variables = {**self.inventory.variables, "CUDA_VISIBLE_DEVICES": self._only(device)}
        self.progress(f"running {build.recipe.label}" + (f" on {device.name}" if device else ""))
        python = self.inventory.environment.python
        trial = try_framework(build.name, python, variables, "gpu" if device else "none", prelude=prelude)
        if trial.failed and "libcuda.so.1" in trial.error and self.driver.init_code is None:
            return Trial(), Probe(Outcome.SKIPPED, "it imports only where the NVIDIA driver is installed")
        if trial.timed_out and trial.failed is Step.GPU and "gpu-needs-compiling" in predicted:
            return Trial(trial.passed), Probe(Outcome.SKIPPED, "compiling its PTX for this GPU takes too long")
        if trial.failed:
            return trial, Probe(Outcome.FAILED, trial.error)
        if device and Step.GPU in trial.passed:
            verb = "are" if trial.computed[1:] else "is"
            return trial, Probe(Outcome.PASSED, f"the {' and the '.join(trial.computed)} {verb} right on {device.name}")
        reason = self._why_no_gpu_run(trial) if has_cuda else f"{'it' if build.cuda else 'this build'} has no CUDA"
        return trial, Probe(Outcome.SKIPPED, f"it imports, but {reason}")

    def try_add_on(self, add_on: AddOnImport, build: Build) -> Trial:
        self.progress(f"importing {add_on.package}")
        variables = {**self.inventory.variables, "CUDA_VISIBLE_DEVICES": self._only(None)}
        return try_add_on([build.name, *add_on.modules], add_on.suspects, self.inventory.environment.python, variables)

    def _only(self, device: Device | None) -> str:
        """Hide every other GPU, so that the framework cannot open a context on a busy one."""
        if device is None or device.ordinal is None:
            return "-1"
        visible = self.inventory.variables.get("CUDA_VISIBLE_DEVICES", "").split(",")
        return visible[device.ordinal].strip() if any(visible[device.ordinal :]) else str(device.ordinal)

    def _why_no_gpu_run(self, trial: Trial) -> str:
        skipped = [probe.detail for _, probe in self._matmuls if probe.outcome is Outcome.SKIPPED]
        if trial.crowded_out or skipped:
            self.retry_later = True
            return "the GPU had no room for it" if trial.crowded_out else skipped[0]
        return "the GPU failed the driver's test" if self._matmuls else "there is no GPU to run on"
