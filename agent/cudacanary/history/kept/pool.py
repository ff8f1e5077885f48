"""The folder that holds one environment's kept files. States share each file that they have in common."""

import contextlib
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
from cudacanary.history.kept.manifest import Form, KeptFile, sha256_of
from cudacanary.inventory.environment import Environment
from cudacanary.sentences import undo as say
from cudacanary.system.disk import UNWATCHED
from cudacanary.system.folders import PRIVATE
from cudacanary.system.host import user_name

_WITNESS = "witness"


class Pool(Struct, frozen=True):
    folder: Path

    def path_of(self, file: KeptFile) -> str:
        return os.path.join(self.folder, file.name)

    def spare_path(self) -> Path:
        """A new name for something that is not to stay. The next `drop_all_but` removes it."""
        return self.folder / f"spare-{secrets.token_hex(8)}"

    def add(self, files: dict[str, KeptFile], prefix: Path) -> None:
        """Keep the files at these paths. Raises OSError."""
        present = set(os.listdir(self.folder))
        for path, file in files.items():
            if file.form is Form.SYMLINK or file.name in present:
                continue
            present.add(file.name)
            if file.form is Form.COPY:
                os.replace(shutil.copyfile(prefix / path, self.spare_path()), self.path_of(file))
                continue
            try:
                os.link(os.path.join(prefix, path), self.path_of(file))
            except FileNotFoundError:
                if not path.endswith(".pyc"):  # a running program may have just replaced that
                    raise

    def is_intact(self, file: KeptFile) -> bool:
        """Whether it is here as it was kept. A write through any other link changes it here too, and its time."""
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

    def stands_at(self, file: KeptFile, path: str) -> bool:
        """Whether this very file is at a path. A hard link counts even if it has been written to."""
        with contextlib.suppress(OSError):
            if file.form is Form.HARD_LINK:
                return os.path.samestat(os.lstat(path), os.lstat(self.path_of(file)))
            return (there := KeptFile.at(path)) is not None and there.name == file.name
        return False

    def place(self, file: KeptFile, path: str) -> None:
        """Put a file at a free path, whole or not at all. Raises OSError."""
        if file.form is Form.HARD_LINK:
            os.link(self.path_of(file), path)
        elif file.form is Form.SYMLINK:
            os.symlink(file.name, path)
        else:
            draft = shutil.copyfile(self.path_of(file), self.spare_path())
            os.utime(draft, ns=(file.modified_ns, file.modified_ns))
            os.chmod(draft, file.mode)
            os.replace(draft, path)

    def drop_all_but(self, names: Collection[str]) -> None:
        for name in UNWATCHED.unsorted_names_in(self.folder):
            if name not in names and name != _WITNESS:
                try:
                    os.unlink(os.path.join(self.folder, name))
                except OSError:  # a folder, or on Windows a library that is loaded, which can go another time
                    shutil.rmtree(self.folder / name, ignore_errors=True)

    def held_bytes(self) -> int:
        """The size of the files that nothing else links to."""
        statuses = []
        for name in UNWATCHED.unsorted_names_in(self.folder):
            with contextlib.suppress(OSError):
                statuses.append(os.lstat(os.path.join(self.folder, name)))
        own_links = Counter(status.st_ino for status in statuses)
        return sum({each.st_ino: each.st_size for each in statuses if each.st_nlink <= own_links[each.st_ino]}.values())

    def link_witness(self, environment: Environment) -> None:
        """Link a file that only this environment has. Raises OSError where links do not reach from there to here."""
        own = {"venv": "pyvenv.cfg", "conda": "conda-meta/history"}.get(environment.kind)
        source = environment.prefix / own if own and (environment.prefix / own).exists() else environment.python
        with contextlib.suppress(OSError):  # Windows refuses to remove a link to a Python that is running
            if os.path.samefile(source, self.folder / _WITNESS):
                return
        os.link(source, draft := self.spare_path())
        os.replace(draft, self.folder / _WITNESS)
        draft.unlink(missing_ok=True)  # a rename does nothing between two links to one file

    @property
    def environment_lives(self) -> bool:
        """Whether its environment still exists under some name, as it does after a rename and not after a deletion."""
        try:
            return os.stat(self.folder / _WITNESS).st_nlink > 1
        except OSError:
            return False

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        if UNWATCHED.names_in(self.folder.parent) == [".gitignore"]:
            shutil.rmtree(self.folder.parent, ignore_errors=True)


def new_pool(environment: Environment, home: Path) -> Pool:
    """A pool that hard links can reach from an environment: in `home`, or else as high up its own drive as can be.

    Raises CanaryError.
    """
    reason: object = say.NO_PLACE()
    for folder in _places(environment.prefix, home):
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
    raise CanaryError(say.NO_LINKS(reason=reason))


def _places(prefix: Path, home: Path) -> Iterator[Path]:
    device = prefix.stat().st_dev
    if home.stat().st_dev == device:
        yield home / "files"
    user = hashlib.sha256(ascii(user_name()).encode()).hexdigest()[:8]
    for folder in reversed(prefix.parents):
        if os.access(folder, os.W_OK) and folder.stat().st_dev == device:
            yield folder / f".cudacanary-kept-{user}" / home.name


def _make_private(folder: Path) -> None:
    """On a shared drive, somebody else could have made it first."""
    folder.mkdir(mode=PRIVATE, exist_ok=True)
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or (sys.platform != "win32" and status.st_uid != os.getuid()):
        raise PermissionError
    (folder / ".gitignore").write_text("*\n")
