"""Run the framework probes of one diagnosis. A failure that no check predicted counts only if it repeats."""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.frameworks.recipe import Build
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.driver import Device
from cudacanary.messages import Message, say
from cudacanary.model.culprits import PackageRef
from cudacanary.model.finding import Area, Finding, Kind, Step
from cudacanary.model.report import Outcome, Probe
from cudacanary.probes.framework_run import Trial, try_add_on, try_framework
from cudacanary.probes.gpus import Gpus
from cudacanary.probes.script_run import Guard, has_room
from cudacanary.system.host import Variables
from cudacanary.tracebacks.wording import has_symptom


class AddOnImport(Struct, frozen=True):
    """What to import to see whether an add-on loads."""

    package: PackageRef
    modules: tuple[str, ...]
    suspects: tuple[str, ...]
    """The files that the replay could not load."""
    accepts_framework: bool
    """Whether its requirements allow this release of the framework."""
    is_new: bool
    """Whether the add-on was absent when the framework last worked."""


class ProbeSession(Struct, dict=True):
    inventory: Inventory
    gpus: Gpus
    has_gpu: bool
    """Whether the machine has, or had, an NVIDIA GPU, working or not."""
    launch_variables: Sequence[Variables]
    """What each kernel.json and .env adds."""
    progress: Callable[[Message], None]
    retry_later: bool = False
    """Whether a test was postponed, for example because the GPU was busy."""

    @cached_property
    def guard(self) -> Guard:
        return Guard.of(self.inventory, self.launch_variables)

    def try_build(self, build: Build, prelude: str | None, predicted: Collection[Finding]) -> tuple[Trial, Probe]:
        """Run a framework's test. `predicted` are the findings that the checks have for it."""
        if not has_room():
            return Trial(), self._postpone(say("the disk that holds temporary files is full"))
        kinds = {finding.kind for finding in predicted}
        has_cuda = bool(build.cuda) and Kind.NO_CUDA_BUILD not in kinds
        device = self.gpus.working if has_cuda and build.recipe.has_gpu_test else None
        trial = self._run(build, device, prelude)
        if failure := trial.failure:
            if has_symptom(failure.error, "no-driver") and self.gpus.driver.init_code is None:
                return Trial(), Probe(Outcome.SKIPPED, say("it imports only where the NVIDIA driver is installed"))
            if failure.timed_out and failure.step is Step.GPU and Kind.GPU_NEEDS_COMPILING in kinds:
                return Trial(trial.passed), Probe(Outcome.SKIPPED, say("compiling its PTX for this GPU takes too long"))
        is_expected = any(finding.is_error and finding.kind.area is not Area.ADD_ON for finding in predicted)
        if trial.killed_or_out_of_memory or (failure and not is_expected):
            # cuBLAS and cuDNN report a full GPU as a failure to start.
            if device and failure and failure.step is Step.GPU and (busy := self.gpus.has_become_busy(device)):
                return Trial(trial.passed), self._postpone(say("it imports, but {reason}", reason=busy))
            trial = self._run(build, device, prelude)
        if ending := trial.killed_or_out_of_memory:
            return trial, self._postpone(say("the test was killed or lacked memory ({ending})", ending=ending))
        if trial.left_out:
            return trial, Probe(Outcome.SKIPPED, trial.left_out)
        if trial.failure:
            return trial, Probe(Outcome.FAILED, trial.failure.error)
        if device and Step.GPU in trial.passed:
            detail = say("the matmul is right on {gpu}", gpu=device.name)
            if "convolution" in trial.computed:
                detail = say("the matmul and the convolution are right on {gpu}", gpu=device.name)
            return replace(trial, gpu=device.name), Probe(Outcome.PASSED, detail)
        if not build.recipe.has_gpu_test:
            reason = say("cudacanary has no GPU test for this library")
        elif has_cuda:
            reason = self._why_no_gpu_run(trial)
        else:
            reason = say("it has no CUDA") if build.cuda else say("this build has no CUDA")
        return trial, Probe(Outcome.SKIPPED, say("it imports, but {reason}", reason=reason))

    def try_add_on(self, add_on: AddOnImport, build: Build, *, is_suspected: bool) -> Trial:
        self.progress(say("importing {package}", package=add_on.package))
        modules, python = [build.name, *add_on.modules], self.inventory.environment.python
        trial = try_add_on(modules, add_on.suspects, python, self.seeing_only(None), self.guard)
        if trial.killed_or_out_of_memory or (trial.failure and not is_suspected):
            trial = try_add_on(modules, add_on.suspects, python, self.seeing_only(None), self.guard)
        self.retry_later |= bool(trial.killed_or_out_of_memory)
        return trial

    def why_no_idle_gpu(self) -> Message | None:
        """Return why no GPU is free for a test, if the machine has one. A busy GPU also sets `retry_later`."""
        if self.gpus.idle or not self.has_gpu:
            return None
        self.retry_later |= bool(self.gpus.fit)
        return self.gpus.fit[0].busy if self.gpus.fit else say("there is no GPU to run on")

    def seeing_only(self, device: Device | None) -> Variables:
        """Return variables that hide all other GPUs, so that the framework cannot open a context on a busy one."""
        variables, chosen = self.inventory.variables, "-1"
        if device and device.ordinal is not None:
            visible = variables.get("CUDA_VISIBLE_DEVICES", "").split(",")
            chosen = visible[device.ordinal].strip() if any(visible[device.ordinal :]) else str(device.ordinal)
        return {**variables, "CUDA_VISIBLE_DEVICES": chosen}

    def _run(self, build: Build, device: Device | None, prelude: str | None) -> Trial:
        label, python, variables = build.recipe.label, self.inventory.environment.python, self.seeing_only(device)
        if device:
            self.progress(say("running {label} on {gpu}", label=label, gpu=device.name))
        else:
            self.progress(say("running {label}", label=label))
        if not build.recipe.has_gpu_test:
            return try_add_on([build.recipe.module], [], python, variables, self.guard)
        return try_framework(
            build.name, python, variables, "gpu" if device else "none", prelude=prelude, guard=self.guard
        )

    def _postpone(self, reason: Message) -> Probe:
        self.retry_later = True
        return Probe(Outcome.SKIPPED, reason)

    def _why_no_gpu_run(self, trial: Trial) -> Message:
        matmuls = self.gpus.matmuls.values()
        skipped = [probe.detail for probe in matmuls if probe.outcome is Outcome.SKIPPED]
        if trial.gpu_unavailable or skipped:
            self.retry_later = True
            return say("the GPU had no room for it") if trial.gpu_unavailable else skipped[0]
        return say("the GPU failed the driver's test") if matmuls else say("there is no GPU to run on")
