"""Copy an environment so that nothing done in the copy can reach the original."""

import contextlib
import os
import re
import shutil
import stat
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct, field

from cudacanary.errors import CanaryError
from cudacanary.installers.tools import Pip, Uv
from cudacanary.messages import Sentence
from cudacanary.system.files.disk import real_path
from cudacanary.system.host import Variables
from cudacanary.system.processes.children import run_child
from cudacanary.text import megabytes

_LARGE = 256 << 10
_LIBRARY = re.compile(r"\.(so(\.[\w.]+)?|a)$")
_SPARE_BYTES = 200 << 20
_END_OF_NAME = r"(?![\w.-]*[\w-])"
_MAGICS = (b"\x7fELF", b"!<ar")
# A base conda keeps other environments and its package cache inside itself.
_SKIPPED_FOLDERS = ("envs", "pkgs", "conda-bld")
_NAMES_THE_PREFIX = re.compile(
    r".*\.(pth|egg-link)|RECORD|installed-files\.txt|pyvenv\.cfg|activate.*|state|.*\.(sh|bat)"
)
_NAME, _FILES = "cudacanary_link_test", ("a.so", "b.so", "c.so")
_TIME_LIMIT_S = 120


class Clone(Struct):
    """A copy of an environment, in which the installed files start as hard links."""

    source: Path
    target: Path
    links_small_files: bool
    """False if a program that runs in the copy may write to any file. No program writes to a large library."""
    _may_link: bool = os.name != "nt"  # Windows cannot delete a link to a loaded library
    _links: dict[str, int] = field(default_factory=dict)
    """The size of each file shared with the original or with the kept files, by its path in the copy."""

    def make(self) -> None:
        self._may_link &= self.source.stat().st_dev == self.target.parent.stat().st_dev
        files = list(self._walk(str(self.source), str(self.target), ()))
        self._require_room(size for _, target, size in files if not self._is_shared(target, size))
        for source, target, size in files:
            self.add_file(source, target, size)

    def add_file(self, source: str, target: str, size: int) -> None:
        """Link or copy a file to an unused path in the copy."""
        if self._is_shared(target, size):
            with contextlib.suppress(OSError):  # such as for another user's file
                os.link(source, target)
                self._links[target] = size
                return
        self._copy(source, target, size)

    def unshare(self) -> None:
        """Replace every link with a copy, for an installer that overwrites files in place."""
        self._may_link = False
        self._require_room(self._links.values())
        while self._links:
            path, _ = self._links.popitem()
            os.replace(shutil.copy2(path, f"{path}.copy"), path)

    def _is_shared(self, path: str, size: int) -> bool:
        folder, name = os.path.split(path)
        if not self._may_link or _NAMES_THE_PREFIX.fullmatch(name):
            return False
        # Outside site-packages, conda's scripts append to some files.
        is_installed = self.links_small_files and "site-packages" in folder
        return is_installed or (size >= _LARGE and bool(_LIBRARY.search(name)))

    def _walk(self, source: str, target: str, above: tuple[str, ...]) -> Iterator[tuple[str, str, int]]:
        """Create the copy's folders and symbolic links, and yield each file's source, target and size."""
        os.mkdir(target)
        with os.scandir(source) as listing:
            entries = [entry for entry in listing if above or entry.name not in _SKIPPED_FOLDERS]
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
        """Recreate a symbolic link. Return False if it points to an outside folder, where an installer would write."""
        real = real_path(link)
        if real.is_relative_to(self.source):
            os.symlink(os.path.relpath(self.target / real.relative_to(self.source), os.path.dirname(copy)), copy)
        elif real.is_dir():
            return any(Path(folder).is_relative_to(real) for folder in above)
        elif real.exists():
            text = os.readlink(link)  # a venv finds its base Python from the literal text of this link
            is_local = os.path.basename(text) == text
            leads_outside = os.path.isabs(text) and not Path(text).is_relative_to(self.source)
            os.symlink(text if is_local or leads_outside else real, copy)
            if "site-packages" in link:
                self._links[copy] = real.stat().st_size
        return True

    def _copy(self, source: str, target: str, size: int) -> None:
        """Copy a file, replacing the original's prefix in it with the copy's."""
        folder, name = os.path.split(target)
        is_script = os.path.basename(folder) in ("bin", "Scripts") and size < _LARGE
        may_name_prefix = is_script or (size < 16 << 20 and _NAMES_THE_PREFIX.fullmatch(name))
        content = Path(source).read_bytes() if may_name_prefix else b""
        old, new = os.fsencode(self.source), os.fsencode(self.target)
        if old not in content or content.startswith(_MAGICS) or (content.startswith(b"MZ") and b"#!" not in content):
            shutil.copy2(source, target)
            return
        # Otherwise the copy's own `pip`, which a source build may call, would run the original's Python.
        Path(target).write_bytes(re.sub(re.escape(old) + _END_OF_NAME.encode(), lambda _: new, content))
        shutil.copystat(source, target)

    def _require_room(self, sizes: Iterable[int]) -> None:
        needed, free = _SPARE_BYTES + sum(sizes), shutil.disk_usage(self.target).free
        if free < needed:
            no_room = Sentence("the copy needs {needed} in {folder}, which has {free}")
            raise CanaryError(no_room(needed=megabytes(needed), folder=self.target.parents[1], free=megabytes(free)))


def relocated(text: str, old: str | Path, new: str | Path) -> str:
    return re.sub(re.escape(str(old)) + _END_OF_NAME, lambda _: str(new), text)


def unlinks_before_writing(installer: Pip | Uv, site: Path, scratch: Path, variables: Variables, folder: Path) -> bool:
    """Check that an installer, as configured, does not write through hard links. pip 9 and 10 do.

    The test installs a tiny wheel in the copy, over hard links to a marker file, and then removes the wheel.
    """
    marker, package, info = scratch / "witness", site / _NAME, f"{_NAME}-1.dist-info"
    wheel = scratch / f"{_NAME}-1-py2.py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        contents = {f"{_NAME}/{name}": "new" for name in _FILES}
        contents[f"{info}/METADATA"] = f"Metadata-Version: 2.1\nName: {_NAME}\nVersion: 1\n"
        contents[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        contents[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*contents, f"{info}/RECORD"])
        for name, text in contents.items():
            archive.writestr(name, text)
    marker.write_text("old")
    package.mkdir()
    try:
        for name in _FILES:
            os.link(marker, package / name)
        command = installer.install_argv("--no-deps", "--no-index", str(wheel))
        run_child(command, _TIME_LIMIT_S, variables=variables, folder=folder)
        return marker.read_text() == "old" and all((package / name).read_text() == "new" for name in _FILES)
    except OSError:
        return False
    finally:
        for leftover in (package, site / info):
            shutil.rmtree(leftover, ignore_errors=True)
