"""Which package holds which module."""

import os
from functools import cached_property

from cudacanary.inventory.environment.syspath import SiteFolder
from cudacanary.inventory.packages import Package
from cudacanary.inventory.packages.installed import InstalledPackages
from cudacanary.inventory.packages.wheels import Wheel
from cudacanary.system.disk import UNWATCHED, real_path


class Modules:
    def __init__(self, packages: InstalledPackages, sites: list[SiteFolder]) -> None:
        self._packages = packages
        self._folders = [site.path for site in sites]
        # The others lead to the user's own source, which is never run.
        self._site_packages = [site.path for site in sites if site.origin not in ("pth", "PYTHONPATH")]

    @cached_property
    def _holders(self) -> dict[str, Wheel]:
        """By each wheel's outermost modules. Where two install the same one, the later has overwritten it."""
        wheels = sorted(self._packages.wheels.values(), key=lambda wheel: wheel.installed_at)
        return {module: wheel for wheel in wheels for module in wheel.modules}

    def provider(self, module: str) -> Package | None:
        wheel = next(filter(None, map(self._holders.get, with_parents(module))), None)
        return self._packages.manager_of(wheel) if wheel else None

    def is_installed(self, module: str) -> bool:
        """Whether it lies in a real package. That `google` exists does not make `google.colab` installed."""
        if self.provider(module):
            return True
        paths = (site.joinpath(*name.split(".")) for site in self._site_packages for name in with_parents(module))
        return any(
            UNWATCHED.is_file(file) for path in paths for file in (path / "__init__.py", path.with_suffix(".py"))
        )

    def name_of(self, file: str) -> str | None:
        """The module that a file is, if it is an installed one."""
        path = real_path(os.path.dirname(file)) / os.path.basename(file)
        for folder in sorted(self._folders, key=lambda folder: -len(folder.parts)):
            if os.path.isabs(file) and path.is_relative_to(folder) and path != folder:
                *parents, last = path.relative_to(folder).parts
                return ".".join([*parents, last.partition(".")[0]]).removesuffix(".__init__")
        return None


def with_parents(module: str) -> list[str]:
    """A module and those that hold it, as in ['a.b', 'a']."""
    parts = module.split(".")
    return [".".join(parts[:length]) for length in range(len(parts), 0, -1)]
