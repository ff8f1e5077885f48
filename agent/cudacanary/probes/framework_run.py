"""Run scripts/run_steps.py in an environment, leaving no trace in it."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.masking import masked
from cudacanary.messages import Message, say, verbatim
from cudacanary.model.finding import Step
from cudacanary.probes.script_run import Guard, run_script, why_guarded
from cudacanary.system.host import Variables
from cudacanary.tracebacks.chains import Raised, chain_from_record
from cudacanary.tracebacks.wording import has_symptom

# A first import from a network disk, without bytecode, can take a minute.
_TIME_LIMIT_S = 180
# Where ONNX Runtime, CuPy and TensorFlow put the cause in a long message.
_NESTED_CAUSE = re.compile(r"((?:CUDA|CUDNN|CUBLAS) failure[^;\n]*)|Original error:\s*(.+)|\nNode: '.*'\n(.+)")
_NO_GUARD = Guard()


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
) -> Trial:
    if device == "gpu" and guard.home and sys.platform != "win32":
        # Keep the driver's real cache: without it, each test would spend minutes compiling a framework's PTX.
        variables = {"CUDA_CACHE_PATH": f"{guard.home}/.nv/ComputeCache", **variables}
    return _run(python, variables, guard, seconds, ["framework", name, device, *([prelude] if prelude else [])])


def try_add_on(modules: Sequence[str], files: Sequence[str], python: Path, variables: Variables, guard: Guard) -> Trial:
    return _run(python, variables, guard, _TIME_LIMIT_S, ["add-on", ",".join(modules), *files])


def _run(python: Path, variables: Variables, guard: Guard, seconds: float, arguments: Sequence[str]) -> Trial:
    events, done = run_script("run_steps.py", arguments, python, variables, guard, seconds)
    steps = [Step(event["started"]) for event in events if "started" in event]
    last = events[-1] if events else {}
    if last.get("finished"):
        return Trial(tuple(steps), computed=tuple(last["computed"]))
    *passed, failed = steps or [Step.IMPORT]
    if done.was_killed:
        return Trial(tuple(passed), killed_or_out_of_memory=done.ending("Python"))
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
