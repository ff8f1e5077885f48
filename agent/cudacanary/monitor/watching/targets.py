"""Choose the folders and names to watch, so that any change to a footprint raises an event."""

import os
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from cudacanary.inventory.nvidia.catalog import component_of
from cudacanary.system.files.disk import Footprint, real_path

WatchTarget = tuple[str, str | None]
"""A real folder and the name in it that matters: one name, ANY_CODE, or None for every name."""
ANY_CODE = "/code"
PACKAGE_FOLDERS = ("site-packages", "dist-packages")


def watch_targets(footprint: Footprint, within: Path | None = None) -> list[WatchTarget]:
    """Return the targets to watch for a footprint, the most important first.

    Renaming a folder above a watch raises no event, so inside `within` those folders are watched too.
    """
    direct: list[WatchTarget] = []
    indirect: list[WatchTarget] = []
    for text, stamp in footprint.stamps.items():
        path = Path(text)
        if stamp and stat.S_ISDIR(stamp.mode):
            direct.append((os.path.realpath(path), ANY_CODE if text in footprint.code_listings else None))
            indirect += _by_parent(path)
        else:
            direct += _by_parent(path)
            direct += _by_parent(real_path(path))
        for step in (path, *path.parents):
            if os.path.islink(step):
                direct += _by_parent(step)
            elif within and step.is_relative_to(within):
                indirect += _by_parent(step)
    # Package folders come first: installers write there, and each environment may get only one watch.
    root = within or "/"
    direct.sort(key=lambda pair: not (pair[0].endswith(PACKAGE_FOLDERS) and Path(pair[0]).is_relative_to(root)))
    return list(dict.fromkeys(direct + indirect))


def key_folders(footprint: Footprint, prefix: Path) -> Iterator[Path]:
    """Yield the few folders worth polling every two seconds: where installers write, and where DLLs load from."""
    for path in (Path(path) for path, stamp in footprint.stamps.items() if stamp):
        if path.name in (*PACKAGE_FOLDERS, "conda-meta"):
            yield path
        elif path.suffix.lower() == ".dll" and component_of(path.name) and not path.is_relative_to(prefix):
            yield path.parent


def within_limit(*footprints: Footprint, limit: int) -> list[WatchTarget]:
    """Return the targets in at most `limit` folders, taken from each footprint in turn. Existing paths come first."""
    wanted = {}
    for number, footprint in enumerate(footprints):
        stamps = sorted(footprint.stamps.items(), key=lambda item: item[1] is None)[: 8 * limit]
        wanted[str(number)] = watch_targets(Footprint(dict(stamps), footprint.code_listings))
    chosen = set(choose(wanted, limit))
    return [target for owned in wanted.values() for target in owned if target[0] in chosen]


def choose(wanted: Mapping[str, list[WatchTarget]], limit: int) -> list[str]:
    """Return the folders for at most `limit` watches, taken from each owner in turn."""
    ranked: list[tuple[int, str]] = []
    for owned in wanted.values():
        ranked += enumerate(dict.fromkeys(folder for folder, _ in owned))
    return list(dict.fromkeys(folder for _, folder in sorted(ranked, key=lambda pair: pair[0])))[:limit]


def _by_parent(path: Path) -> Iterator[WatchTarget]:
    """Yield the target that watches a path from its nearest existing ancestor."""
    for child in (path, *path.parents):
        if child != child.parent and os.path.isdir(child.parent):
            yield os.path.realpath(child.parent), child.name
            return
