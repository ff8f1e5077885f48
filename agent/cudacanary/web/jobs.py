"""A job is a cudacanary command that the page runs in a process of its own.

The job and the page talk through the files in one folder, so a job outlives the tabs and the server that started it.
"""

import contextlib
import secrets
import shutil
import time
from pathlib import Path
from typing import Literal, Self

import filelock
from msgspec import Struct

from cudacanary.codec import from_json, to_json
from cudacanary.desktop.launch import start_detached
from cudacanary.masking import masked
from cudacanary.messages import Message
from cudacanary.presentation.next_steps import NextStep
from cudacanary.system.files.disk import UNWATCHED
from cudacanary.system.files.folders import PRIVATE, Folders, write_private
from cudacanary.system.processes.instance import is_locked
from cudacanary.system.processes.own_process import console_command

_OUTPUT_SHOWN, _START_S, _KEPT_S = 200_000, 120, 86400
PASTED = "{pasted}"
"""In a job's arguments, this stands for the file that holds the pasted text."""


class Event(Struct, frozen=True, omit_defaults=True):
    """One thing that a job has shown."""

    kind: Literal[
        "text", "problem", "list", "finding", "commands", "offer", "doing", "question", "answer", "mirror", "end"
    ]
    message: Message | None = None
    tone: str = "plain"
    then: Message | None = None
    items: tuple[Message, ...] = ()
    commands: tuple[tuple[str, ...], ...] = ()
    step: NextStep | None = None
    indent: int = 0


class Task(Struct, frozen=True):
    """What a job is to do. Its arguments may hold a secret, so the job deletes the file once it has read it."""

    arguments: tuple[str, ...]
    environment: str | None
    folder: str | None = None


class _Record(Struct, frozen=True):
    place: str
    command: str
    environment: str | None
    started: float


class Job:
    def __init__(self, folder: Path) -> None:
        self.folder, self.id = folder, folder.name
        self.task, self.pasted, self.lock = folder / "task.json", folder / "pasted.txt", folder / "running.lock"
        self.log, self.output, self.cancellation = folder / "events.jsonl", folder / "output.txt", folder / "cancel"

    def answer_to(self, question: int) -> Path:
        """The file for the answer to the question that is this event of the job."""
        return self.folder / f"answer-{question}"


class StartedJob(Job):
    """A job as the page sees it at one moment."""

    def __init__(self, folder: Path) -> None:
        """Raises OSError or ValueError if the folder holds no job."""
        super().__init__(folder)
        record = from_json(_Record, (folder / "job.json").read_bytes())
        self.place, self.command, self.environment = record.place, record.command, record.environment
        self._started = record.started
        # In this order, a job that starts or ends just now does not seem to have died.
        is_starting = self.task.exists() and abs(time.time() - record.started) < _START_S
        self._is_alive = is_starting or is_locked(self.lock)
        lines = UNWATCHED.text_of(self.log).split("\n")[:-1]
        self.events = [from_json(Event, line) for line in lines]

    @classmethod
    def all(cls, folders: Folders) -> list[Self]:
        jobs = []
        for name in UNWATCHED.names_in(folders.jobs):
            with contextlib.suppress(OSError, ValueError):
                jobs.append(cls(folders.jobs / name))
        return jobs

    @property
    def has_ended(self) -> bool:
        return any(event.kind == "end" for event in self.events[-1:])

    @property
    def is_running(self) -> bool:
        return self._is_alive and not self.has_ended

    @property
    def last_active(self) -> float:
        with contextlib.suppress(OSError):
            return self.log.stat().st_mtime
        return self._started

    @property
    def is_cancelled(self) -> bool:
        return self.cancellation.exists()

    @property
    def question(self) -> int | None:
        """The number of the event that waits for an answer."""
        last = len(self.events) - 1
        is_asking = self.is_running and self.events and self.events[last].kind == "question"
        return last if is_asking and not self.answer_to(last).exists() else None

    @property
    def stamp(self) -> object:
        """A value that changes whenever the job looks different."""
        size = self.output.stat().st_size if self.output.exists() else 0
        return self.id, len(self.events), self.is_running, self.is_cancelled, self.question, size

    @property
    def output_lines(self) -> list[str]:
        return UNWATCHED.text_of(self.output)[-_OUTPUT_SHOWN:].splitlines()

    def answer(self, question: int, *, yes: bool) -> None:
        """Answer a question, unless another tab has done so."""
        if question == self.question:
            write_private(self.answer_to(question), "yes" if yes else "no")

    def cancel(self) -> None:
        self.cancellation.touch()

    def remove(self) -> None:
        if not self.is_running:
            shutil.rmtree(self.folder, ignore_errors=True)


def remove_old_jobs(folders: Folders) -> None:
    """Remove the jobs whose results nobody has closed, once they are no news any more."""
    for job in StartedJob.all(folders):
        if time.time() - job.last_active > _KEPT_S:
            job.remove()


def start_job(folders: Folders, place: str, task: Task, pasted: str = "") -> str:
    """Start a job that is shown on the screen `place`, and return the screen to go to.

    If a job is running there, or in the same environment, start nothing and return that job's screen.
    """
    environment = None if task.arguments[0] == "explain" else task.environment  # which changes nothing
    folders.create_state()
    folders.jobs.mkdir(mode=PRIVATE, exist_ok=True)
    with filelock.FileLock(folders.jobs / "lock", mode=0o600):
        for other in StartedJob.all(folders):
            if other.is_running and (other.place == place or (environment and other.environment == environment)):
                return other.place
            if other.place == place:
                other.remove()
        (job := Job(folders.jobs / secrets.token_hex(8))).folder.mkdir(mode=PRIVATE)
        write_private(job.task, to_json(task))
        if pasted:
            write_private(job.pasted, masked(pasted))
        write_private(job.folder / "job.json", to_json(_Record(place, task.arguments[0], environment, time.time())))
        start_detached(console_command("job", str(job.folder)))
    return place
