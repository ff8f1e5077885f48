"""Run scripts/run_steps.py in an environment, leaving no trace in it."""

import json
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cudacanary.model.finding import Step
from cudacanary.sentences import probes as say
from cudacanary.sentences.message import Message, verbatim
from cudacanary.system.children import run_child
from cudacanary.system.disk import UNWATCHED
from cudacanary.system.host import Variables

SCRIPT = Path(__file__).with_name("scripts") / "run_steps.py"
# A first import from a network disk, without bytecode, can take a minute.
_TIME_LIMIT_S = 180
_ROOM_NEEDED = 8 << 20
_CACHE_VARIABLES = (
    "XDG_CACHE_HOME",
    "CUDA_CACHE_PATH",
    "TORCH_HOME",
    "TRITON_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "KERAS_HOME",
    "CUPY_CACHE_DIR",
    "TORCH_EXTENSIONS_DIR",
)
# By path, the script's own folder would come first on sys.path.
_BOOTSTRAP = "import runpy, sys; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"


@dataclass(frozen=True)
class Failure:
    step: Step
    error: Message
    """The exception in one line, or how Python ended."""
    more: str = ""
    """The rest of what it said."""
    raised_in: str | None = None
    crashed: bool = False
    timed_out: bool = False

    @property
    def details(self) -> list[Message]:
        where = [say.RAISED_IN(file=self.raised_in)] if self.raised_in else []
        return [*where, *map(verbatim, self.more.splitlines())]


@dataclass(frozen=True)
class Trial:
    """How far one run of the script got."""

    passed: tuple[Step, ...] = ()
    failure: Failure | None = None
    computed: tuple[str, ...] = ()
    """The sums that gave the known answers."""
    crowded_out: bool = False
    """Whether the GPU step found no room, which says nothing about the stack."""


def try_framework(
    name: str,
    python: Path,
    variables: Variables,
    device: Literal["gpu", "cpu", "none"],
    seconds: float = _TIME_LIMIT_S,
    prelude: str | None = None,
) -> Trial:
    return _run(python, variables, seconds, ["framework", name, device, *([prelude] if prelude else [])])


def try_add_on(modules: Sequence[str], files: Sequence[str], python: Path, variables: Variables) -> Trial:
    return _run(python, variables, _TIME_LIMIT_S, ["add-on", ",".join(modules), *files])


def has_room() -> bool:
    """Whether there is room for temporary files. A probe without it would fail through no fault of the stack."""
    try:
        return shutil.disk_usage(tempfile.gettempdir()).free >= _ROOM_NEEDED
    except OSError:
        return False


def _run(python: Path, variables: Variables, seconds: float, arguments: Sequence[str]) -> Trial:
    with tempfile.TemporaryDirectory(prefix="cudacanary-", ignore_cleanup_errors=True) as scratch:
        log, empty = Path(scratch, "log"), Path(scratch, "empty")
        empty.mkdir()
        variables = {**variables, **dict.fromkeys(_CACHE_VARIABLES, scratch), "PYTHONIOENCODING": "utf-8"}
        argv: list[str | Path] = [python, "-B", "-c", _BOOTSTRAP, SCRIPT, log, *arguments]
        done = run_child(argv, seconds, variables=variables, folder=empty)
        events = [json.loads(line) for line in UNWATCHED.text_of(log).splitlines() if line.endswith("}")]
    steps = [Step(event["started"]) for event in events if "started" in event]
    last = events[-1] if events else {}
    if last.get("finished"):
        return Trial(tuple(steps), computed=tuple(last["computed"]))
    *passed, failed = steps or [Step.IMPORT]
    if "error" not in last:
        timed_out, ending = done.status is None and not done.flooded, done.ending("Python")
        error = say.HUNG_FOR(seconds=f"{seconds:g}") if timed_out else ending
        return Trial(tuple(passed), Failure(failed, error, done.last_words, crashed=done.crashed, timed_out=timed_out))
    if failed is Step.GPU and last["crowded_out"]:
        return Trial(tuple(passed), crowded_out=True)
    return Trial(tuple(passed), Failure(failed, verbatim(last["error"]), last["more"], last["raised_in"]))
