"""The probes of one diagnosis: each GPU through the driver, then each framework."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from cudacanary.frameworks.recipe import Build
from cudacanary.inventory.driver import Device, Driver
from cudacanary.inventory.inventory import Inventory
from cudacanary.probes.driver import driver_matmul
from cudacanary.probes.framework import Trial, try_framework
from cudacanary.report import Finding, Fix, Outcome, Probe, Severity, Step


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

    def try_build(self, build: Build) -> tuple[Trial, Probe]:
        good = (device for device, probe in self._matmuls if probe.outcome is Outcome.PASSED)
        device = next(good, None) if build.cuda else None
        variables = {**self.inventory.variables, "CUDA_VISIBLE_DEVICES": self._only(device)}
        self.progress(f"running {build.recipe.label}" + (f" on {device.name}" if device else ""))
        trial = try_framework(build.name, self.inventory.environment.python, variables, "gpu" if device else "none")
        if trial.failed:
            return trial, Probe(Outcome.FAILED, trial.error)
        if device and Step.GPU in trial.passed:
            return trial, Probe(Outcome.PASSED, f"the matmul and the convolution are right on {device.name}")
        return trial, Probe(Outcome.SKIPPED, f"it imports, but {self._why_no_gpu_run(build, trial)}")

    def _only(self, device: Device | None) -> str:
        """Hide every other GPU, so that the framework cannot open a context on a busy one."""
        if device is None or device.ordinal is None:
            return "-1"
        visible = self.inventory.variables.get("CUDA_VISIBLE_DEVICES", "").split(",")
        return visible[device.ordinal].strip() if any(visible[device.ordinal :]) else str(device.ordinal)

    def _why_no_gpu_run(self, build: Build, trial: Trial) -> str:
        if not build.cuda:
            return "this build has no CUDA"
        skipped = [probe.detail for _, probe in self._matmuls if probe.outcome is Outcome.SKIPPED]
        if trial.crowded_out or skipped:
            self.retry_later = True
            return "the GPU had no room for it" if trial.crowded_out else skipped[0]
        return "the GPU failed the driver's test" if self._matmuls else "there is no GPU to run on"
