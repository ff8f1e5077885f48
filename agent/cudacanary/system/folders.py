"""Where settings, state and logs are kept."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from msgspec import Struct

from cudacanary.errors import CanaryError
from cudacanary.sentences import system as say

T = TypeVar("T")
JOURNAL_NAME = "journal.json"


class Folders(Struct, frozen=True):
    config: Path
    state: Path

    @property
    def settings(self) -> Path:
        return self.config / "config.toml"

    @property
    def history(self) -> Path:
        return self.state / "history.sqlite3"

    @property
    def status(self) -> Path:
        return self.state / "status.json"

    @property
    def lock(self) -> Path:
        return self.state / "agent.lock"

    @property
    def requests(self) -> Path:
        return self.state / "requests"

    @property
    def log(self) -> Path:
        return self.state / "agent.log"

    @property
    def pause(self) -> Path:
        return self.state / "paused"

    @property
    def page(self) -> Path:
        return self.state / "report.html"

    @property
    def rehearsals(self) -> Path:
        return self.state / ".try"

    @property
    def kept(self) -> Path:
        return self.state / ".kept"

    @property
    def kept_lock(self) -> Path:
        return self.state / "kept.lock"

    def journals(self) -> list[Path]:
        """Those of the undos that have not been finished."""
        return list(self.kept.glob(f"*/{JOURNAL_NAME}"))

    def create_state(self) -> None:
        try:
            self.state.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.requests.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise CanaryError(say.CANNOT_CREATE(path=self.state, reason=error.strerror)) from error


def user_folders() -> Folders:
    if home := os.environ.get("CUDACANARY_HOME"):
        folder = Path(home).expanduser().absolute()
        return Folders(folder, folder)
    import platformdirs

    dirs = platformdirs.PlatformDirs("cudacanary", appauthor=False)
    return Folders(dirs.user_config_path, dirs.user_state_path)


def write_private(path: Path, text: str, encoding: str = "utf-8", *, durable: bool = False) -> None:
    """Replace a file in one step, so that no reader and no crash sees half of it. `durable` is for a power cut."""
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
    """Run an action, again if it is refused.

    Windows refuses to replace a file while it is being read, and to read it while it is being replaced.
    """
    for _ in range(10):
        try:
            return action()
        except PermissionError:
            time.sleep(0.02)
    return action()
