"""Download again the kept files that were overwritten after they were kept. The environment is not touched."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from cudacanary.history.kept.manifest import KeptFile, Manifest, Owner, sha256_of
from cudacanary.history.kept.pool import Pool
from cudacanary.installers.tools import ManualStep, objection_to, pip_or_uv
from cudacanary.inventory.inventory import Inventory
from cudacanary.model.fix import Pin
from cudacanary.remedies.pins import index_for
from cudacanary.system.processes.children import run_child

_FETCH_LIMIT_S = 3600


def can_be_fetched(owner: Owner) -> bool:
    """Return whether a package is safe to download. An index may have an unrelated one under a local package's name."""
    return owner.is_from_index and not objection_to(_pin(owner))


def refetch(
    owner: Owner, damaged: Mapping[str, KeptFile], state: Manifest, pool: Pool, inventory: Inventory
) -> dict[str, KeptFile]:
    """Download a wheel, add to the pool its copies of the damaged files whose hashes match, and return those."""
    installer = pip_or_uv(inventory)
    if isinstance(installer, ManualStep) or not can_be_fetched(owner):
        return {}
    folder = pool.spare_path()
    try:
        argv = installer.unpack_argv(_pin(owner), folder)
        run_child(argv, _FETCH_LIMIT_S, variables=inventory.variables, folder=inventory.environment.prefix)
        fetched = {}
        for path, file in damaged.items():
            for site in (site for site in state.sites if Path(path).is_relative_to(site)):
                copy = str(folder / os.path.relpath(path, site))
                if os.path.isfile(copy) and sha256_of(copy) == file.sha256 and (new := KeptFile.at(copy, file.sha256)):
                    os.replace(copy, pool.path_of(new))
                    fetched[path] = new
        return fetched
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _pin(owner: Owner) -> Pin:
    return Pin(owner.key.name, f"=={owner.release}", index_for(owner.release))
