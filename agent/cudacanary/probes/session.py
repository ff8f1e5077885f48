"""Run the framework probes of one diagnosis. A failure that no check predicted counts only if it repeats."""

import re
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.frameworks.recipe import Build
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.driver import Device
from cudacanary.masking import masked
from cudacanary.messages import Message, say, verbatim
from cudacanary.model.culprits import PackageRef
from cudacanary.model.finding import Area, Finding, Kind, Step
from cudacanary.model.report import Outcome, Probe
from cudacanary.model.snapshot import Snapshot
from cudacanary.probes.gpus import Gpus
from cudacanary.probes.script_run import Guard, has_room, run_script, why_guarded
from cudacanary.system.host import Variables
from cudacanary.tracebacks.chains import Raised, chain_from_record
from cudacanary.tracebacks.reading import has_symptom

# A first import from a network disk, without bytecode, can take a minute.
_TIME_LIMIT_S = 180
# Where ONNX Runtime, CuPy and TensorFlow put the cause in a long message.
_NESTED_CAUSE = re.compile(r"((?:CUDA|CUDNN|CUBLAS) failure[^;\n]*)|Original error:\s*(.+)|\nNode: '.*'\n(.+)")
_NO_GUARD = Guard()
_REHEARSAL = "rehearsal"


class Failure(Struct, frozen=True):
    step: Step
    error: Message
    """The exception in one line, or how Python ended."""
    more: str = ""
    """The rest of the error text."""
    raised_in: str | None = None
    crashed: bool = False
    timed_out: bool = False

    @property
    def details(self) -> list[Message]:
        where = [say("Raised in {file}", file=self.raised_in)] if self.raised_in else []
        return [*where, *map(verbatim, self.more.splitlines())]


class Trial(Struct, frozen=True):
    """The result of one run of run_steps.py."""

    passed: tuple[Step, ...] = ()
    failure: Failure | None = None
    computed: tuple[str, ...] = ()
    """The computations that gave the expected answers."""
    gpu_unavailable: bool = False
    """Whether the GPU was busy or out of memory, which is not the stack's fault."""
    killed_or_out_of_memory: Message | None = None
    """How the run ended, if it was killed or ran out of memory. Neither is the stack's fault."""
    left_out: Message | None = None
    """Why the guard stopped the run. This is not the stack's fault, and a retry would be stopped too."""
    outdated: Message | None = None
    """The error that shows that the test does not fit this release's interface. It says nothing about the GPU."""
    gpu: str | None = None
    """The name of the GPU on which every computation was correct."""


def try_framework(
    name: str,
    python: Path,
    variables: Variables,
    device: Literal["gpu", "cpu", "none"],
    seconds: float = _TIME_LIMIT_S,
    prelude: str | None = None,
    guard: Guard = _NO_GUARD,
    *,
    is_proven: bool = False,
) -> Trial:
    """Run a framework's or a library's test. `is_proven` says that this release has passed it, so the test fits."""
    if device == "gpu" and guard.home and sys.platform != "win32":
        # Keep the driver's real cache: without it, each test would spend minutes compiling a framework's PTX.
        variables = {"CUDA_CACHE_PATH": f"{guard.home}/.nv/ComputeCache", **variables}
    arguments = ["framework", name, device, *([prelude] if prelude else [])]
    return _run(python, variables, guard, seconds, arguments, is_proven=is_proven)


def try_add_on(modules: Sequence[str], files: Sequence[str], python: Path, variables: Variables, guard: Guard) -> Trial:
    return _run(python, variables, guard, _TIME_LIMIT_S, ["add-on", ",".join(modules), *files])


def _run(
    python: Path,
    variables: Variables,
    guard: Guard,
    seconds: float,
    arguments: Sequence[str],
    *,
    is_proven: bool = False,
) -> Trial:
    events, done = run_script("run_steps.py", arguments, python, variables, guard, seconds)
    started = [event["started"] for event in events if "started" in event]
    steps = [Step.GPU if step == _REHEARSAL else Step(step) for step in started]
    steps = list(dict.fromkeys(steps))
    last = events[-1] if events else {}
    if last.get("finished"):
        return Trial(tuple(steps), computed=tuple(last["computed"]))
    *passed, failed = steps or [Step.IMPORT]
    if done.was_killed:
        return Trial(tuple(passed), killed_or_out_of_memory=done.ending("Python"))
    if not is_proven and (started[-1:] == [_REHEARSAL] or (failed is Step.GPU and last.get("misuses_interface"))):
        error = failure_from(failed, chain_from_record(last["error"])).error if "error" in last else None
        return Trial(tuple(passed), outdated=error or done.ending("Python"))
    if "error" not in last:
        timed_out, ending = done.status is None and not done.flooded, done.ending("Python")
        error = say("Python hung for {seconds} s", seconds=f"{seconds:g}") if timed_out else ending
        return Trial(tuple(passed), Failure(failed, error, done.last_words, crashed=done.crashed, timed_out=timed_out))
    if reason := why_guarded(last):
        return Trial(tuple(passed), left_out=reason)
    chain = chain_from_record(last["error"])
    if failed is Step.GPU and any(has_symptom(each.text, "out-of-memory", "gpu-busy") for each in chain):
        return Trial(tuple(passed), gpu_unavailable=True)
    failure = failure_from(failed, chain)
    if has_symptom(failure.error, "out-of-memory"):
        return Trial(tuple(passed), killed_or_out_of_memory=failure.error)
    return Trial(tuple(passed), failure)


def failure_from(step: Step, chain: Sequence[Raised]) -> Failure:
    """Build a failure from the root cause in a chain, leaving banners and C++ signatures out of its headline."""
    root, text = chain[0], masked(chain[0].text)
    lines = [line.strip() for line in text.splitlines() if line.strip("= ")]
    if nested := _NESTED_CAUSE.search(text):
        headline = f"{text.partition(':')[0]}: {nested[nested.lastindex or 0].strip()}"
    else:
        headline = replace(root, text="\n".join(lines)).headline
        lines = [line for line in lines[1:] if line not in headline]
    more = [*lines, *(masked(each.headline) for each in chain[1:][-1:])]
    raised_in = root.frames[-1].path if root.frames else None
    return Failure(step, verbatim(headline[:500]), "\n".join(more)[:2000], raised_in)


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


class LibraryTest(Struct, frozen=True):
    """A package beside a framework that has a GPU test of its own in frameworks/libraries/."""

    package: PackageRef
    module: str
    files_digest: str
    """A digest that changes when its binaries do, even within one release."""
    has_moved: bool
    """Whether it had another release when the framework last worked."""


class Earlier(Struct, frozen=True):
    """An environment with an earlier state's packages."""

    inventory: Inventory
    with_only: Callable[[Sequence[PackageRef]], Inventory] | None = None
    """Gives it the present packages, with only these put back. None if it is no throwaway copy, but the user's own."""


EarlierPackages = Callable[[Snapshot], AbstractContextManager[Earlier]]
"""Gives an environment with an earlier state's packages. Raises CanaryError if those are not kept."""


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
    proven: Collection[str] = ()
    """The libraries, each as its name and version, that have passed their GPU tests before."""

    @cached_property
    def guard(self) -> Guard:
        return Guard.of(self.inventory, self.launch_variables)

    def moved_to(self, inventory: Inventory) -> "ProbeSession":
        """Return a session for a copy of the environment."""
        return ProbeSession(inventory, self.gpus, self.has_gpu, self.launch_variables, self.progress)

    def try_build(self, build: Build, prelude: str | None, predicted: Collection[Finding]) -> tuple[Trial, Probe]:
        """Run a framework's test. `predicted` are the findings that the checks have for it."""
        if not has_room():
            return Trial(), self._postpone(say("the disk that holds temporary files is full"))
        kinds = {finding.kind for finding in predicted}
        has_cuda = bool(build.cuda) and Kind.NO_CUDA_BUILD not in kinds
        device, busy = self.gpus.first_idle(self.gpus.working if has_cuda and build.recipe.has_gpu_test else [])
        trial = self._run(build, device, prelude)
        if failure := trial.failure:
            if has_symptom(failure.error, "no-driver") and self.gpus.driver.init_code is None:
                return Trial(), Probe(Outcome.SKIPPED, say("it imports only where the NVIDIA driver is installed"))
            if failure.timed_out and failure.step is Step.GPU and Kind.GPU_NEEDS_COMPILING in kinds:
                return Trial(trial.passed), Probe(Outcome.SKIPPED, say("compiling its PTX for this GPU takes too long"))
        is_expected = any(finding.is_error and finding.kind.area is not Area.ADD_ON for finding in predicted)
        if trial.killed_or_out_of_memory or (failure and not is_expected):
            if device:
                device, busy = self.gpus.first_idle([device])
            # cuBLAS and cuDNN report a full GPU as a failure to start.
            if busy and failure and failure.step is Step.GPU:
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
            if "matmul" not in trial.computed:
                detail = say("its test is right on {gpu}", gpu=device.name)
            elif "convolution" in trial.computed:
                detail = say("the matmul and the convolution are right on {gpu}", gpu=device.name)
            return replace(trial, gpu=device.name), Probe(Outcome.PASSED, detail)
        if not build.recipe.has_gpu_test:
            reason = say("cudacanary has no GPU test for this library")
        elif trial.outdated:
            reason = say("cudacanary's GPU test does not fit this release ({error})", error=trial.outdated)
        elif has_cuda:
            reason = self._why_no_gpu_run(trial, busy)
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

    def try_library(self, test: LibraryTest, build: Build) -> Trial:
        """Run a library's test on the GPU, after its framework's import. An empty result means that it is postponed."""
        python, prelude, trial = self.inventory.environment.python, f"import {build.recipe.module}", Trial()
        # Programs use the first GPU, and an add-on may have dropped a spare one that its framework still serves.
        alike = [each for each in self.gpus.working if each.architecture == self.gpus.driver.usable[0].architecture]
        for _ in range(2):
            if not (device := self.gpus.first_idle(alike)[0]):
                self.retry_later = True
                return Trial()
            self.progress(say("running {label} on {gpu}", label=test.package.name, gpu=device.name))
            variables, is_proven = self.seeing_only(device), str(test.package) in self.proven
            trial = try_framework(
                test.module, python, variables, "gpu", prelude=prelude, guard=self.guard, is_proven=is_proven
            )
            if not trial.failure and not trial.killed_or_out_of_memory:
                break
        self.retry_later |= trial.gpu_unavailable or bool(trial.killed_or_out_of_memory)
        return trial

    def idle_gpu(self) -> tuple[Device | None, Message | None]:
        """Return a GPU that is idle right now, or else why the machine's GPU cannot be used for a test.

        Both are None on a machine without a GPU. A busy GPU sets `retry_later`.
        """
        device, busy = self.gpus.first_idle(self.gpus.fit)
        self.retry_later |= bool(busy)
        return device, None if device or not self.has_gpu else busy or say("there is no GPU to run on")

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
        module, is_proven = build.recipe.module, str(build.ref) in self.proven
        where: Literal["gpu", "none"] = "gpu" if device else "none"
        return try_framework(module, python, variables, where, prelude=prelude, guard=self.guard, is_proven=is_proven)

    def _postpone(self, reason: Message) -> Probe:
        self.retry_later = True
        return Probe(Outcome.SKIPPED, reason)

    def _why_no_gpu_run(self, trial: Trial, busy: Message | None) -> Message:
        matmuls = self.gpus.matmuls.values()
        skipped = [busy] if busy else [probe.detail for probe in matmuls if probe.outcome is Outcome.SKIPPED]
        if trial.gpu_unavailable or skipped:
            self.retry_later = True
            return say("the GPU had no room for it") if trial.gpu_unavailable else skipped[0]
        return say("the GPU failed the driver's test") if matmuls else say("there is no GPU to run on")
