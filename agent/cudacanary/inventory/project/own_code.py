"""Tell the user's own code from the packages that it uses, however it was installed."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from cudacanary.inventory.environment.syspath import SiteFolder
from cudacanary.inventory.packages.wheels import Wheel
from cudacanary.inventory.project import Project
from cudacanary.system.files.disk import UNWATCHED, real_path

_VENDORS = re.compile(
    r"(?i)_?(third.?party|3rd.?party|vendor(ed|s)?|extern(als?)?|deps|submodules|repositories|forks?)"
)


class OwnCode(Struct, frozen=True):
    """The user's own code. If the project is unknown, anything installed from a local folder may belong to it."""

    project: Project
    sites: list[SiteFolder]

    def includes(self, wheel: Wheel) -> bool:
        """Return whether a wheel is the user's code. A compiled or vendored one is not, unless it is the project."""
        source, folder = source_of(wheel), self.project.folder and real_path(self.project.folder)
        if not folder:
            return source is not None and not wheel.binaries
        if source:
            if source == folder or not source.is_relative_to(folder):
                return source == folder
            is_vendored = any(map(_VENDORS.fullmatch, source.relative_to(folder).parts)) or (source / ".git").exists()
            return not (wheel.binaries or is_vendored)
        return not wheel.is_from_index and not self.project.sources.top_modules.isdisjoint(wheel.modules)

    def paths(self, wheels: list[Wheel]) -> Iterator[Path]:
        """Yield the folders and files that hold the user's code. The environment may lie inside one of them."""
        if self.project.folder:
            yield real_path(self.project.folder)
        else:
            added = (site for site in self.sites if site.origin in ("pth", "PYTHONPATH"))
            yield from (site.path for site in added if is_source_folder(site))
        for wheel in filter(self.includes, wheels):
            modules = (wheel.site.path.joinpath(*module.split(".")) for module in wheel.modules)
            yield from (path for module in modules for path in (module, module.with_suffix(".py")))
            if wheel.direct_url.is_editable and (source := source_of(wheel)):
                yield source


def is_source_folder(site: SiteFolder) -> bool:
    """Return whether a folder on sys.path is a checkout rather than one that an installer has filled."""
    if site.path.name.endswith(("-packages", ".egg")):
        return False
    return not any(name.endswith(".dist-info") for name in UNWATCHED.unsorted_names_in(site.path))


def source_of(wheel: Wheel) -> Path | None:
    """Return the local folder that a wheel was built from or runs from."""
    if wheel.direct_url.dir_info is not None:
        path = unquote(urlsplit(wheel.direct_url.url).path)
        return real_path(path.removeprefix("/") if os.name == "nt" else path)
    return wheel.site.path if wheel.info.suffix == ".egg-info" and is_source_folder(wheel.site) else None
