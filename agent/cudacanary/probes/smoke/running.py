"""Run one program inside the fence, and read what it did."""

import hashlib
import os
import re
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.codec import to_json
from cudacanary.errors import CanaryError
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.project.sources import read_one
from cudacanary.masking import masked
from cudacanary.messages import Message, say
from cudacanary.model.failure import ImportFailure
from cudacanary.model.smoke import Ending, Run
from cudacanary.probes.imports.interpreter import failure_in_output, failure_of, find_program
from cudacanary.probes.script_run import UNATTENDED, Guard, Script, has_room
from cudacanary.probes.scripts.run_program import LONGEST_VALUE, MOST_VALUES
from cudacanary.probes.session import ProbeSession
from cudacanary.probes.smoke.mirror import make_mirror
from cudacanary.probes.smoke.programs import Program
from cudacanary.system.fence import Enclosure, Limit, Result, run_fenced
from cudacanary.system.files.disk import UNWATCHED, real_path
from cudacanary.system.processes.children import Finished, killing_orphans, run_child
from cudacanary.tracebacks.chains import chain_from_record
from cudacanary.tracebacks.reading import frames_of, has_symptom

_OF_THE_DESKTOP = ("DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS", "SSH_AUTH_SOCK")
_WITHOUT_DESKTOP = {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy", "BROWSER": "none"}
# Errors that may come from the fence, or from the lack of a network, a display and a keyboard. A real run has those.
_BY_THE_FENCE = re.compile(
    r"(?i)permission ?(denied|error)|access is denied|read-?only (file|database)|operation not permitted"
    r"|InterruptedError|cross-device link|cannot be opened|unable to open database|WriteRefused|OfflineMode"
    r"|\boffline\b|connect(ion)?error|could ?n.t (connect|reach)|urlerror|gaierror|name resolution"
    r"|LocalEntryNotFound|\$DISPLAY|(open|connect to) display|EOF when reading a line"
)
_LIMITS = {
    Limit.MEMORY: say("the machine ran short of memory"),
    Limit.DISK: say("the disk that holds temporary files ran short of space"),
}
_LARGEST_HASHED = 1 << 20


class Postponed(CanaryError):
    """The program cannot run now, but may later."""


class Job(Struct, frozen=True):
    """The input for scripts/run_program.py."""

    kind: Literal["script", "module", "notebook", "other"]
    words: list[str]
    code: str = ""
    """A notebook's cells."""
    project: str = ""
    mirror: str = ""
    seed: int = 0


class Runner(Struct, frozen=True):
    """Runs one program, in the environment or in a copy of it."""

    program: Program
    session: ProbeSession
    seconds: float
    is_fenced: bool = True
    """False only where the user has agreed to that. It then runs in the real project."""

    @property
    def project(self) -> Path:
        return project_of(self.session.inventory)

    def run(self, inventory: Inventory | None = None, *, seed: int = 0, seconds: float | None = None) -> Run:
        """Run the program with the generators seeded. Raises Postponed, NoFence, or CanaryError for a bad command."""
        session = self.session.moved_to(inventory) if inventory else self.session
        job = replace(self._job(session.inventory), project=str(self.project), seed=seed)
        gpu, obstacle = self.session.idle_gpu()
        if obstacle or not has_room():
            raise Postponed(obstacle or say("the disk that holds temporary files is full"))
        variables = {**session.seeing_only(gpu), "PYTHONHASHSEED": str(seed), "PYTHONDONTWRITEBYTECODE": "1"}
        guard = Guard()
        if self.is_fenced:
            variables = {name: value for name, value in variables.items() if name not in _OF_THE_DESKTOP}
            variables |= UNATTENDED | _WITHOUT_DESKTOP
            guard = replace(session.guard, project=None, own=(), hidden_path=(), is_fenced=True)
        with tempfile.TemporaryDirectory(prefix="cudacanary-", ignore_cleanup_errors=True) as folder:
            (scratch := real_path(folder) / "in").mkdir()
            script = Script.prepare("run_program.py", session.inventory.environment.python, variables, guard, scratch)
            mirror = self._mirror_in(scratch)
            result, done = self._start(script, job, mirror, seconds or self.seconds)
            if result.limit is Limit.JOB:
                raise Postponed(say("you started a job in this environment"))
            for copy, real in script.mirrors(str(self.project)).items():
                done = replace(done, stderr=done.stderr.replace(os.fsencode(copy), os.fsencode(real)))
            events = script.events(str(self.project))
            return _Reading(events, result, done, session.inventory, self.project, self.is_fenced).run(mirror)

    def _mirror_in(self, scratch: Path) -> Path:
        try:
            return make_mirror(self.project, scratch / "around") if self.is_fenced else self.project
        except OSError as error:
            raise Postponed(say("its project cannot be mirrored: {error}", error=error)) from error

    def _start(self, script: Script, job: Job, mirror: Path, seconds: float) -> tuple[Result, Finished]:
        words = [word.replace(f"{self.project}{os.sep}", f"{mirror}{os.sep}") for word in job.words]
        folder = mirror / self.program.folder
        if job.kind == "notebook":  # Jupyter starts it in its own folder
            folder, words[0] = (folder / words[0]).parent, Path(words[0]).name
        (job_file := script.scratch / "job.json").write_text(to_json(replace(job, words=words, mirror=str(mirror))))
        argv = [*script.argv, str(job_file)]
        variables = script.variables | dict.fromkeys(("TEMP", "TMP"), script.variables["TMPDIR"])
        if self.is_fenced:
            prefix = str(self.session.inventory.environment.prefix)
            return run_fenced(Enclosure(argv, variables, str(folder), str(script.scratch), seconds, prefix))
        started = time.monotonic()
        with killing_orphans():
            done = run_child(argv, seconds, variables=variables, folder=folder)
        return Result(done.status, Limit.TIME if done.status is None else None, time.monotonic() - started), done

    def _job(self, inventory: Inventory) -> Job:
        (first, *rest), folder = self.program.command, self.project / self.program.folder
        if not inventory.project.folder or not UNWATCHED.is_folder(self.project):
            raise CanaryError(say("its project is not known; `cudacanary add --project` names it"))
        if first.endswith(".ipynb"):
            if (code := read_one(notebook := folder / first).code.get(notebook)) is None:
                raise CanaryError(say("{file} is missing, or is not a notebook", file=first))
            return Job("notebook", [first], code)
        words = [first, *rest] if first.endswith(".py") else rest if first in ("python", "python3") else []
        words = words[1:] if words[:1] in (["-u"], ["-B"]) else words
        if words[:1] == ["-m"] and words[1:]:
            return Job("module", words[1:])
        if words and not words[0].startswith("-"):
            if not os.path.exists(folder / words[0]):
                raise CanaryError(say("there is no program {program}", program=words[0]))
            return Job("script", words)
        if not (program := find_program(first, folder, inventory)):
            raise CanaryError(say("there is no program {program}", program=first))
        return Job("other", [program, *rest])


def project_of(inventory: Inventory) -> Path:
    return real_path(inventory.project.folder or inventory.environment.prefix)


def digests_of(names: Iterable[str], project: Path) -> dict[str, str]:
    """Return a digest of each project file that exists. A large one is known by its size and time."""
    digests = {}
    for name in names:
        if UNWATCHED.is_file(file := project / name) and (stamp := UNWATCHED.stamp(file)):
            content = UNWATCHED.bytes_of(file, _LARGEST_HASHED) if stamp.size <= _LARGEST_HASHED else None
            digests[name] = f"{stamp.size} {stamp.modified_ns}" if content is None else _hash(content)
    return digests


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


class _Reading(Struct, frozen=True):
    """What one run has left behind."""

    events: list[dict[str, Any]]
    result: Result
    done: Finished
    inventory: Inventory
    project: Path
    is_fenced: bool

    def run(self, mirror: Path) -> Run:
        if not self._all("started"):
            raise Postponed(say("its program did not start: {last_words}", last_words=self.done.last_words))
        ending, failure = self._ending()
        position = () if ending is Ending.WELL else tuple(map(tuple, self._last("position") or ()))
        sought = {module for module in self._all("sought") if module not in sys.stdlib_module_names}
        return Run(
            ending,
            round(self.result.seconds, 1),
            failure,
            position,
            was_importing=bool(self._last("importing")),
            gpu_after=next(iter(self._all("gpu_after")), None),
            values=self._values(mirror, is_whole=ending is Ending.WELL),
            files=digests_of(dict.fromkeys([*(file for file, _ in position), *self._all("read")]), self.project),
            sought=None if self._all("started_python") else tuple(sorted(sought)),
        )

    def _ending(self) -> tuple[Ending, ImportFailure | None]:
        if self.result.status == 0:
            return Ending.WELL, None
        if self.result.limit in (Limit.TIME, Limit.OUTPUT):
            return Ending.CUT_OFF, None
        if self.result.limit or self.done.was_killed:
            why = _LIMITS[self.result.limit] if self.result.limit else self.done.ending(say("it"))
            return Ending.STOPPED, _in_our_words(why)
        if record := self._last("error"):
            chain = chain_from_record(record)
            missing = chain[0].missing
            failure = failure_of(masked(chain[0].in_one_line)[:500], frames_of(chain), self.inventory, missing)
        else:
            failure = failure_in_output(self.done, self.project, self.inventory)
        errors = [failure.error, *(self._last("behind") or ())]
        is_stopped = self.is_fenced and (self._last("guarded") or any(map(_BY_THE_FENCE.search, errors)))
        is_short = has_symptom(failure.error, "out-of-memory", "gpu-busy")
        return Ending.STOPPED if is_stopped or is_short else Ending.FAILED, failure

    def _values(self, mirror: Path, *, is_whole: bool) -> dict[str, str]:
        values: defaultdict[str, str] = defaultdict(str)
        for event in (each for each in self.events if "printed" in each):
            values[event["printed"]] += event["text"]
        for name in self._all("wrote")[:MOST_VALUES] if is_whole else ():
            if UNWATCHED.is_file(mirror / name):
                with (mirror / name).open(encoding="utf-8", errors="replace") as file:
                    text = file.read(LONGEST_VALUE)
                values |= {} if re.search("[\0\ufffd]", text) else {name: text}
        return {source: masked(text) for source, text in values.items()}

    def _all(self, name: str) -> list[Any]:
        return [event[name] for event in self.events if name in event]

    def _last(self, name: str) -> Any:
        return next(reversed(self._all(name)), None)


def _in_our_words(why: Message) -> ImportFailure:
    return ImportFailure(str(why), in_our_words=why)
