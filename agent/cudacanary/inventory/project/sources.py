"""A bounded search of a project for its scripts and notebooks."""

import contextlib
import json
import os
import re
from collections import defaultdict
from itertools import islice
from pathlib import Path

from msgspec import Struct, field

from cudacanary.system.disk import UNWATCHED, is_online_only

FILE_LIMIT, FOLDER_LIMIT = 1000, 2000
# A notebook holds its pictures too.
SIZE_LIMITS = {".py": 1 << 20, ".ipynb": 50 << 20}
# A folder with more is a data set.
_ENTRY_LIMIT = 5000
_SKIPPED = ("__pycache__", "node_modules", "site-packages", "build", "dist", "wandb", "mlruns")
_INSTALLED_CODE = re.compile(r"pyvenv\.cfg|conda-meta|python\.exe|.*\.dist-info")
_MAGIC = re.compile(r"(?m)^([ \t]*)[%!].*")


class Sources(Struct):
    folder: Path = field(default_factory=Path)
    code: dict[Path, str] = field(default_factory=dict)
    """The Python in each file, the shallowest first."""
    own_modules: defaultdict[Path, set[str]] = field(default_factory=lambda: defaultdict(set))
    """The names that can be imported from each folder."""
    unread: list[Path] = field(default_factory=list)
    """The files and folders that lie beyond a limit, and the notebooks that are no JSON."""

    @property
    def top_modules(self) -> set[str]:
        """The names under which the project could itself be installed."""
        return self.own_modules[self.folder] | self.own_modules[self.folder / "src"]


def read_sources(root: Path) -> Sources:
    sources, queue = Sources(root), [root]
    for number, folder in enumerate(queue):
        if number >= FOLDER_LIMIT:
            sources.unread.append(folder)
            break
        entries = _entries(folder)
        if folder != root and any(_INSTALLED_CODE.fullmatch(entry.name) for entry in entries):
            continue
        for entry in entries:
            path = Path(entry.path)
            if entry.is_dir(follow_symlinks=False):
                queue.append(path)
            elif path.suffix in SIZE_LIMITS:
                _add(sources, path)
    return sources


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with contextlib.suppress(OSError, ValueError), os.scandir(folder) as listing:
        wanted = (e for e in islice(listing, _ENTRY_LIMIT) if not e.name.startswith(".") and e.name not in _SKIPPED)
        return sorted(wanted, key=lambda entry: entry.name)
    return []


def _add(sources: Sources, path: Path) -> None:
    if path.suffix == ".py":  # a folder without an __init__.py gives way to an installed package of its name
        module = path.parent if path.stem == "__init__" else path.with_suffix("")
        sources.own_modules[module.parent].add(module.name)
    limit, stamp = SIZE_LIMITS[path.suffix], UNWATCHED.stamp(path)
    if len(sources.code) >= FILE_LIMIT or (stamp and stamp.size > limit) or is_online_only(path):
        sources.unread.append(path)
        return
    text = UNWATCHED.text_of(path, limit)
    try:
        sources.code[path] = _code_cells(text) if path.suffix == ".ipynb" and text else text
    except (ValueError, LookupError, TypeError, RecursionError):
        sources.unread.append(path)


def _code_cells(notebook: str) -> str:
    """A notebook's code without IPython's own commands. A cell that starts with %% is in another language."""
    cells = ("".join(cell["source"]) for cell in json.loads(notebook)["cells"] if cell["cell_type"] == "code")
    python = (cell for cell in cells if not re.match(r"\s*%%(?!time|capture)", cell))
    return _MAGIC.sub(r"\1pass", "\n".join(python))
