"""Store kept files as hard links or copies."""

import contextlib
import filecmp
import hashlib
import os
import secrets
import shutil
import stat
import sys
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from msgspec import Struct

from cudacanary.errors import CanaryError
from cudacanary.history.kept.index import WITNESS
from cudacanary.history.kept.manifest import Form, KeptFile, sha256_of
from cudacanary.inventory.environment import Environment
from cudacanary.messages import say
from cudacanary.system.files.disk import UNWATCHED
from cudacanary.system.files.folders import PRIVATE
from cudacanary.system.host import user_name


class Pool(Struct, frozen=True):
    """The folder that holds one environment's kept files. A file that is in several states is stored once."""

    folder: Path

    def path_of(self, file: KeptFile) -> str:
        return os.path.join(self.folder, file.name)

    def spare_path(self) -> Path:
        """Return an unused path for a temporary file. The next `drop_all_but` removes it."""
        return self.folder / f"spare-{secrets.token_hex(8)}"

    def add(self, files: dict[str, KeptFile], prefix: Path, *, may_copy: bool) -> None:
        """Keep the files at these paths. Raises OSError."""
        present = set(os.listdir(self.folder))
        for path, file in files.items():
            if file.form is Form.SYMLINK or file.name in present:
                continue
            present.add(file.name)
            keep = copy_whole if file.form is Form.COPY else link_or_copy if may_copy else os.link
            try:
                keep(os.path.join(prefix, path), self.path_of(file))
            except FileNotFoundError:
                if not path.endswith(".pyc"):  # a running program may have just replaced that
                    raise

    def has(self, file: KeptFile) -> bool:
        """Return whether the file is here, modified or not."""
        return file.form is Form.SYMLINK or os.path.isfile(self.path_of(file))

    def is_intact(self, file: KeptFile) -> bool:
        """Return whether the file is here and unmodified. A write through another link changes its content and time."""
        if file.form is Form.SYMLINK:
            return True
        path = self.path_of(file)
        try:
            if file.form is Form.COPY:
                return sha256_of(path) == file.name
            status = os.lstat(path)
            return status.st_size == file.size and (
                status.st_mtime_ns == file.modified_ns or sha256_of(path) == file.sha256
            )
        except OSError:
            return False

    def is_at(self, file: KeptFile, path: str) -> bool:
        """Return whether `path` is this file, or a copy with the same time. A hard link counts even if modified."""
        with contextlib.suppress(OSError):
            if file.form is not Form.HARD_LINK:
                return (there := KeptFile.at(path)) is not None and there.name == file.name
            found, kept = os.lstat(path), os.lstat(self.path_of(file))
            return os.path.samestat(found, kept) or (
                found.st_mtime_ns == kept.st_mtime_ns and filecmp.cmp(path, self.path_of(file), shallow=False)
            )
        return False

    def place(self, file: KeptFile, path: str) -> None:
        """Restore a file to an unused path, atomically. Raises OSError."""
        if file.form is Form.HARD_LINK:
            link_or_copy(self.path_of(file), path)
        elif file.form is Form.SYMLINK:
            os.symlink(file.name, path)
        else:
            copy_whole(self.path_of(file), path)
            os.utime(path, ns=(file.modified_ns, file.modified_ns))
            os.chmod(path, file.mode)

    def drop_all_but(self, names: Collection[str]) -> None:
        for name in UNWATCHED.unsorted_names_in(self.folder):
            if name not in names and name != WITNESS:
                try:
                    os.unlink(os.path.join(self.folder, name))
                except OSError:  # a folder, or a loaded library on Windows, which a later call deletes
                    shutil.rmtree(self.folder / name, ignore_errors=True)

    def last_copies(self) -> dict[str, os.stat_result]:
        """Return the files with no link outside this folder, by name. A file edited in place can have two names."""
        statuses = {}
        for name in UNWATCHED.unsorted_names_in(self.folder):
            with contextlib.suppress(OSError):
                statuses[name] = os.lstat(os.path.join(self.folder, name))
        own_links = Counter(status.st_ino for status in statuses.values())
        return {name: status for name, status in statuses.items() if status.st_nlink <= own_links[status.st_ino]}

    def held_bytes(self) -> int:
        return sum({status.st_ino: status.st_size for status in self.last_copies().values()}.values())

    def link_witness(self, environment: Environment) -> None:
        """Hard-link a file that only this environment has. Raises OSError if it cannot be linked from here."""
        own = {"venv": "pyvenv.cfg", "conda": "conda-meta/history"}.get(environment.kind)
        source = environment.prefix / own if own and (environment.prefix / own).exists() else environment.python
        with contextlib.suppress(OSError):  # Windows refuses to remove a link to a Python that is running
            if os.path.samefile(source, self.folder / WITNESS):
                return
        os.link(source, draft := self.spare_path())
        os.replace(draft, self.folder / WITNESS)
        draft.unlink(missing_ok=True)  # a rename does nothing between two links to one file

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        if UNWATCHED.names_in(self.folder.parent) == [".gitignore"]:
            shutil.rmtree(self.folder.parent, ignore_errors=True)


def copy_whole(source: str | Path, target: str | Path) -> None:
    """Copy a file with its time and mode, atomically, so that a crash leaves no partial target."""
    draft = Path(target).with_name(f"spare-{secrets.token_hex(8)}")
    try:
        os.replace(shutil.copy2(source, draft), target)
    finally:
        draft.unlink(missing_ok=True)


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """Hard-link a file, or else copy it. Links cannot cross drives, and Windows refuses them in OneDrive folders."""
    try:
        os.link(source, target)
    except FileExistsError:
        raise
    except OSError:
        copy_whole(source, target)


def new_pool(environment: Environment, home: Path) -> Pool:
    """Create a `Pool` that can hard-link an environment's files. Raises CanaryError.

    It is in `home` if possible, and otherwise as near as possible to the root of the environment's drive.
    """
    reason: object = say("you may write nowhere else on its drive")
    for folder in _candidate_folders(environment.prefix, home):
        pool = Pool(folder)
        try:
            if folder.parent != home:
                _make_private(folder.parent)
            folder.mkdir(mode=PRIVATE, exist_ok=True)
            pool.link_witness(environment)
        except OSError as error:
            reason = error.strerror or reason
            pool.remove()
        else:
            return pool
    raise CanaryError(say("hard links to its files cannot be made: {reason}", reason=reason))


def _candidate_folders(prefix: Path, home: Path) -> Iterator[Path]:
    device = prefix.stat().st_dev
    if home.stat().st_dev == device:
        yield home / "files"
    user = hashlib.sha256(ascii(user_name()).encode()).hexdigest()[:8]
    for folder in reversed(prefix.parents):
        if os.access(folder, os.W_OK) and folder.stat().st_dev == device:
            yield folder / f".cudacanary-kept-{user}" / home.name


def _make_private(folder: Path) -> None:
    """Create a private folder, and check that this user owns it. On a shared drive, someone else may have made it."""
    folder.mkdir(mode=PRIVATE, exist_ok=True)
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or (sys.platform != "win32" and status.st_uid != os.getuid()):
        raise PermissionError
    (folder / ".gitignore").write_text("*\n")
