"""Copy an environment so that nothing done in the copy can reach the original."""

import contextlib
import os
import re
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct, field

from cudacanary.errors import CanaryError
from cudacanary.inventory.packages import BINARY_NAME
from cudacanary.sentences import repair as say
from cudacanary.system.disk import real_path
from cudacanary.text import megabytes

_LARGE = 256 << 10
_SPARE_ROOM = 200 << 20
_END_OF_NAME = r"(?![\w.-]*[\w-])"
_MAGICS = (b"\x7fELF", b"!<ar")
# A base conda keeps other environments and its package cache inside itself.
_NOT_ITS_OWN = ("envs", "pkgs", "conda-bld")
_NAMES_THE_PREFIX = re.compile(
    r".*\.(pth|egg-link)|RECORD|installed-files\.txt|pyvenv\.cfg|activate.*|state|.*\.(sh|bat)"
)


class Clone(Struct):
    """A copy of an environment. It is made in two steps, so that the installer can be tried in between."""

    source: Path
    target: Path
    _binaries: list[tuple[str, str, int]] = field(default_factory=list)
    _links_outward: list[tuple[str, str]] = field(default_factory=list)

    def copy_small_files(self) -> None:
        small = []
        for source, target, size in self._walk(str(self.source), str(self.target), ()):
            if size >= _LARGE and "site-packages" in source and _is_binary(source):
                self._binaries.append((source, target, size))
            elif size >= _LARGE and BINARY_NAME.search(source) and os.name != "nt":
                # The interpreter may need it to start. It is copied later if it must not stay a link.
                self._link_or_copy(source, target)
                self._binaries.append((source, target, size))
            else:
                small.append((source, target, size))
        self._require_room(small)
        for source, target, size in small:
            self._copy(source, target, size)

    def add_binaries(self, *, link: bool) -> None:
        """Add the large files. With `link`, the installer must be one that unlinks a file before it writes it."""
        if link and self.source.stat().st_dev == self.target.stat().st_dev:
            for source, target, _ in self._binaries:
                self._link_or_copy(source, target)
            return
        outward = [(source, target, os.path.getsize(source)) for source, target in self._links_outward if not link]
        self._require_room([*self._binaries, *outward])
        for source, target, _ in (*self._binaries, *outward):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(target)
            shutil.copy2(source, target)

    def _walk(self, source: str, target: str, above: tuple[str, ...]) -> Iterator[tuple[str, str, int]]:
        """Makes the folders and the symbolic links, and yields the files."""
        os.mkdir(target)
        with os.scandir(source) as listing:
            entries = [entry for entry in listing if above or entry.name not in _NOT_ITS_OWN]
        above = (*above, os.path.realpath(source))
        for entry in entries:
            copy = os.path.join(target, entry.name)
            if entry.is_symlink() and self._relink(entry.path, copy, above):
                continue
            status = entry.stat()
            if stat.S_ISDIR(status.st_mode):
                yield from self._walk(entry.path, copy, above)
            elif stat.S_ISREG(status.st_mode):
                yield entry.path, copy, status.st_size

    def _relink(self, link: str, copy: str, above: tuple[str, ...]) -> bool:
        """Make a link anew. Returns False for one to a folder elsewhere, which an installer would write into."""
        real = real_path(link)
        if real.is_relative_to(self.source):
            os.symlink(os.path.relpath(self.target / real.relative_to(self.source), os.path.dirname(copy)), copy)
        elif real.is_dir():
            return any(Path(folder).is_relative_to(real) for folder in above)
        elif real.exists():
            text = os.readlink(link)  # a venv finds its base through its interpreter's link, as written
            is_local = os.path.basename(text) == text
            leads_outside = os.path.isabs(text) and not Path(text).is_relative_to(self.source)
            os.symlink(text if is_local or leads_outside else real, copy)
            if "site-packages" in link:
                self._links_outward.append((link, copy))
        return True

    def _copy(self, source: str, target: str, size: int) -> None:
        folder, name = os.path.split(source)
        is_script = os.path.basename(folder) in ("bin", "Scripts") and size < _LARGE
        content = (
            Path(source).read_bytes() if is_script or (size < 16 << 20 and _NAMES_THE_PREFIX.fullmatch(name)) else b""
        )
        old, new = os.fsencode(self.source), os.fsencode(self.target)
        if old not in content or content.startswith(_MAGICS) or (content.startswith(b"MZ") and b"#!" not in content):
            shutil.copy2(source, target)
            return
        # Otherwise the copy's own `pip`, which a source build may call, would run the original's Python.
        Path(target).write_bytes(re.sub(re.escape(old) + _END_OF_NAME.encode(), lambda _: new, content))
        shutil.copystat(source, target)

    def _link_or_copy(self, source: str, target: str) -> None:
        try:
            os.link(source, target)
        except FileExistsError:
            pass
        except OSError:  # another file system, or another user's file
            shutil.copy2(source, target)

    def _require_room(self, files: list[tuple[str, str, int]]) -> None:
        needed, free = _SPARE_ROOM + sum(size for _, _, size in files), shutil.disk_usage(self.target).free
        if free < needed:
            raise CanaryError(
                say.NO_ROOM_FOR_COPY(needed=megabytes(needed), folder=self.target.parents[1], free=megabytes(free))
            )


def relocated(text: str, old: str | Path, new: str | Path) -> str:
    return re.sub(re.escape(str(old)) + _END_OF_NAME, lambda _: str(new), text)


def _is_binary(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(4) in _MAGICS or path.lower().endswith((".dll", ".pyd", ".lib"))
