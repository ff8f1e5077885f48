"""The CUDA toolkits on the machine, whether or not anything points at them."""

import os
from pathlib import Path

from cudacanary.system.disk import UNWATCHED, Disk
from cudacanary.system.host import Host, Variables


def toolkit_folders(host: Host, variables: Variables, disk: Disk) -> list[Path]:
    """The toolkits' library folders. Noting each by its usual name catches a retargeted /usr/local/cuda."""
    names = sorted(name for name in variables if name.startswith(("CUDA_HOME", "CUDA_PATH", "CUDNN_PATH")))
    roots = [root for name in names for root in host.folders(variables, name)]
    if host.windows:
        parent = host.program_files(variables) / "NVIDIA GPU Computing Toolkit/CUDA"
        roots += [parent / name for name in disk.names_in(parent)]
        return list(
            dict.fromkeys(root / part for root in roots for part in ("bin", "bin/x64") if disk.exists(root / part))
        )
    roots.append(host.root / "usr/local/cuda")
    for parent in (host.root / "usr/local", host.root / "opt"):
        roots += [parent / name for name in UNWATCHED.names_in(parent) if name.startswith("cuda")]
    folders = [root / "lib64" for root in roots] + [root / "lib" for root in roots if os.path.isdir(root / "lib")]
    return list(dict.fromkeys(Path(os.path.realpath(folder)) for folder in folders if disk.exists(folder)))
