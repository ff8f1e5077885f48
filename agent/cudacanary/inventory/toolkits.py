"""The CUDA toolkits on the machine, whether or not anything points at them."""

import os
from pathlib import Path

from cudacanary.system.footprint import Footprint, names_in
from cudacanary.system.host import Host, Variables


def toolkit_folders(host: Host, variables: Variables, footprint: Footprint) -> list[Path]:
    """Their library folders. Noting each by its usual name catches a retargeted /usr/local/cuda."""
    roots = [root for name in ("CUDA_HOME", "CUDA_PATH") for root in host.folders(variables, name)]
    roots.append(host.root / "usr/local/cuda")
    for parent in (host.root / "usr/local", host.root / "opt"):
        roots += [parent / name for name in names_in(parent) if name.startswith("cuda")]
    folders = [root / "lib64" for root in roots] + [root / "lib" for root in roots if os.path.isdir(root / "lib")]
    return list(dict.fromkeys(Path(os.path.realpath(folder)) for folder in folders if footprint.note(folder)))
