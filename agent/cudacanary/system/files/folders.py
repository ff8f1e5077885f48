"""Where settings, state and logs are kept."""

import contextlib
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import platformdirs
from msgspec import Struct

from cudacanary.errors import CanaryError
from cudacanary.messages import say
from cudacanary.system.files.disk import UNWATCHED
from cudacanary.system.host import belongs_to_gpu_node, machine_name

T = TypeVar("T")
# On Windows, Python 3.12.4 and later turn 0o700 into rights that lock the user out of what an elevated run made.
PRIVATE = 0o777 if sys.platform == "win32" else 0o700
JOURNAL_NAME = "journal.json"
_FIRST_MACHINE, _OTHER_MACHINES = "machine", "machines"


class _StatePath:
    """A property of `Folders` that gives the path of a name in the state folder."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, folders: "Folders", _: type) -> Path:
        return folders.state / self._name


class Folders(Struct, frozen=True):
    config: Path
    state: Path
    """This machine's state folder. The first machine to use a home folder gets the top one, and others a subfolder."""
    machine: str | None = None
    top: Path | None = None
    """The first machine's state folder, or None on the first machine itself."""

    history = _StatePath("history.sqlite3")
    status = _StatePath("status.json")
    lock = _StatePath("agent.lock")
    requests = _StatePath("requests")
    log = _StatePath("agent.log")
    pause = _StatePath("paused")
    news = _StatePath("news")
    page = _StatePath("report.html")
    jobs = _StatePath("jobs")
    variable_edits = _StatePath("variables.json")
    rehearsals = _StatePath(".try")
    kept = _StatePath(".kept")
    rescued = _StatePath("rescued")
    untold = _StatePath("untold")
    kept_lock = _StatePath("kept.lock")

    @property
    def owner(self) -> Path:
        """The file that names the first machine."""
        return (self.top or self.state) / _FIRST_MACHINE

    def of_other_machines(self) -> "list[Folders]":
        top = self.top or self.state
        states = [top, *(top / _OTHER_MACHINES / name for name in UNWATCHED.names_in(top / _OTHER_MACHINES))]
        return [Folders(self.config, state) for state in states if state != self.state]

    @property
    def settings(self) -> Path:
        return self.config / "config.toml"

    def journals(self) -> list[Path]:
        """Return the journals of unfinished undos."""
        return list(self.kept.glob(f"*/{JOURNAL_NAME}"))

    def create_state(self) -> None:
        try:
            self.state.mkdir(mode=PRIVATE, parents=True, exist_ok=True)
            self.requests.mkdir(mode=PRIVATE, exist_ok=True)
        except OSError as error:
            raise CanaryError(say("cannot create {path}: {reason}", path=self.state, reason=error.strerror)) from error
        if self.machine and not self.top and not UNWATCHED.text_of(self.owner):
            with contextlib.suppress(OSError):  # on a full disk it is claimed later
                write_private(self.owner, self.machine)


def user_folders() -> Folders:
    if home := os.environ.get("CUDACANARY_HOME"):
        config = top = Path(home).expanduser().absolute()
    else:
        dirs = platformdirs.PlatformDirs("cudacanary", appauthor=False)
        config, top = dirs.user_config_path, dirs.user_state_path
    if sys.platform == "win32":  # the folder is local to the machine
        return Folders(config, top)
    machine = machine_name(top)
    first, other = Folders(config, top, machine), Folders(config, top / _OTHER_MACHINES / machine, machine, top)
    if owner := UNWATCHED.text_of(first.owner).strip():
        return first if owner == machine else other
    return other if other.state.exists() or belongs_to_gpu_node(first.history) else first


def leave_working_folder(folders: Folders) -> None:
    """Move a long-lived process to the root, because Windows cannot delete a folder that a process works in."""
    if os.environ.get("CUDACANARY_HOME"):  # it may be relative
        os.environ["CUDACANARY_HOME"] = str(folders.config)
    os.chdir(folders.state.anchor)


def write_private(path: Path, text: str, encoding: str = "utf-8", *, durable: bool = False) -> None:
    """Replace a file atomically, so that no reader or crash sees half of it. `durable` also survives a power cut."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.touch(mode=0o600)
        with open(draft, "wb") as file:
            file.write(text.encode(encoding))
            if durable:
                file.flush()
                os.fsync(file.fileno())
        retry_on_sharing_violation(lambda: draft.replace(path))
    finally:
        draft.unlink(missing_ok=True)


def retry_on_sharing_violation(action: Callable[[], T]) -> T:
    """Run an action, retrying on PermissionError.

    Windows refuses to replace a file while it is being read, and to read it while it is being replaced.
    """
    for _ in range(10):
        try:
            return action()
        except PermissionError:
            time.sleep(0.02)
    return action()
