"""Run a program inside a fence, where it can change none of the user's files and reach no server.

The fence prevents accidents, and is no defence against a program that means harm. `run_fenced` starts __main__.py as a
helper process. That puts the fence up with linux.py or windows.py, tests it with self_test.py, and only then starts the
program. It ends the program, with all its children, when one of the limits in limits.py is reached.
"""

import os
import sys
from collections.abc import Sequence
from enum import StrEnum, auto
from pathlib import Path

from msgspec import Struct

from cudacanary.codec import from_json, to_json
from cudacanary.errors import CanaryError
from cudacanary.messages import Message, say
from cudacanary.system.processes.children import Finished, killing_orphans, run_child

STOPS_ALL_CONNECTIONS = sys.platform != "win32"
"""On Windows, only the connections that Python makes can be stopped without an administrator."""
# The helper keeps the program's time itself. This is for the self-test and for cleaning up.
_HELPER_S = 120


class Enclosure(Struct, frozen=True):
    """A program, and what it is allowed."""

    argv: Sequence[str]
    """It starts with a Python interpreter, which also runs the self-test."""
    variables: dict[str, str]
    folder: str
    writable: str
    """The only folder that it may change. The fence keeps its own files in the parent, which must be temporary too."""
    seconds: float
    gives_way_to: str
    """The prefix of an environment. The program is ended when the user starts a job there."""

    @property
    def result_file(self) -> Path:
        return Path(self.writable).with_name("result.json")


class Limit(StrEnum):
    """Why a program was ended."""

    TIME = auto()
    OUTPUT = auto()
    MEMORY = auto()
    DISK = auto()
    JOB = auto()


class Result(Struct, frozen=True):
    status: int | None = None
    """The program's exit status, or None if it was ended or never started."""
    limit: Limit | None = None
    seconds: float = 0
    no_fence_because: Message | None = None


class NoFence(CanaryError):
    """The fence cannot be put up or does not hold, so nothing was run."""


def run_fenced(enclosure: Enclosure) -> tuple[Result, Finished]:
    """Run a program, and return how it ended and its output. Raises NoFence."""
    argv, request = [sys.executable, "-P", "-m", __name__], to_json(enclosure).encode()
    with killing_orphans():
        helper = run_child(argv, enclosure.seconds + _HELPER_S, variables=os.environ, stdin=request)
    try:
        result = from_json(Result, enclosure.result_file.read_bytes())
    except (OSError, ValueError) as error:
        ending = helper.ending(say("its helper"))
        raise NoFence(say("{ending}: {last_words}", ending=ending, last_words=helper.last_words)) from error
    if result.no_fence_because:
        raise NoFence(result.no_fence_because)
    return result, Finished(result.status, helper.stdout, helper.stderr)


def what_it_stops() -> Message:
    """Say what the fence stops on this system, for the user who is asked to allow a run."""
    if STOPS_ALL_CONNECTIONS:
        return say("A fence stops every change to your files, and every connection.")
    return say("A fence stops every change to your files, and Python's connections, but not those of compiled code.")


def can_be_put_up() -> bool:
    """Return whether this system has what a fence needs. Only the self-test shows whether it holds."""
    if sys.platform == "linux":
        try:
            from cudacanary.system.fence.linux import landlock_version

            return landlock_version() > 0
        except NoFence:
            return False
    return sys.platform == "win32"


def link_to(real: str, link: str) -> None:
    """Make a file or a folder readable under another path. The fence stops every write through the link."""
    try:
        os.symlink(real, link)
    except OSError:
        if sys.platform != "win32":
            raise
        import _winapi

        # Symbolic links need a privilege. A hard link shares its file's integrity level, so it cannot be written.
        (_winapi.CreateJunction if os.path.isdir(real) else os.link)(real, link)
