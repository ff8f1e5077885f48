"""The CUDA toolkits on the machine, and the nvcc and gcc that would build an extension. Neither compiler is run."""

import os
import re
from pathlib import Path

from cudacanary.model.snapshot import Toolchain
from cudacanary.system.files.disk import UNWATCHED, Disk, real_path
from cudacanary.system.host import Host, Variables
from cudacanary.text import numbers_in

_HEADER_FOLDERS = ("include", "targets/x86_64-linux/include", "targets/sbsa-linux/include")
_HEADER_START = 32 << 10


def toolkit_folders(host: Host, variables: Variables, disk: Disk) -> list[Path]:
    """Return every toolkit's library folder. Each is watched by its usual name, to catch a relinked /usr/local/cuda."""
    names = sorted(name for name in variables if name.startswith(("CUDA_HOME", "CUDA_PATH", "CUDNN_PATH")))
    roots = [root for name in names for root in host.folders(variables, name)]
    if host.windows:
        parent = host.program_files(variables) / "NVIDIA GPU Computing Toolkit/CUDA"
        roots += [parent / name for name in disk.names_in(parent)]
        folders = [root / part for root in roots for part in ("bin", "bin/x64")]
        return list(dict.fromkeys(filter(disk.exists, folders)))
    roots.append(host.root / "usr/local/cuda")
    for parent in (host.root / "usr/local", host.root / "opt"):
        roots += [parent / name for name in UNWATCHED.names_in(parent) if name.startswith("cuda")]
    folders = [root / "lib64" for root in roots] + [root / "lib" for root in roots if os.path.isdir(root / "lib")]
    return list(dict.fromkeys(real_path(folder) for folder in folders if disk.exists(folder)))


def find_toolchain(host: Host, variables: Variables, disk: Disk) -> Toolchain | None:
    """Find the toolkit as torch.utils.cpp_extension does: by a variable, then on PATH, then in its usual place."""
    program = "nvcc.exe" if host.windows else "nvcc"
    roots = [*host.folders(variables, "CUDA_HOME"), *host.folders(variables, "CUDA_PATH")][:1]
    if not roots:
        on_path = _on_path(program, host, variables)
        roots = [*([real_path(on_path).parent.parent] if on_path else []), host.root / "usr/local/cuda"]
    for root in (root for root in roots if UNWATCHED.is_file(root / "bin" / program)):
        for headers in filter(UNWATCHED.is_folder, (root / name for name in _HEADER_FOLDERS)):
            runtime = UNWATCHED.text_of(headers / "cuda_runtime_api.h", _HEADER_START)
            if number := re.search(r"#define CUDART_VERSION\s+(\d{4,5})", runtime):
                disk.note(root / "bin" / program)
                major, minor = divmod(int(number[1]), 1000)
                limit = re.search(r"#if __GNUC__ > (\d\d?)\s", UNWATCHED.text_of(headers / "crt/host_config.h"))
                gcc = None if host.windows else _gcc_major(host, variables)
                return Toolchain(str(root / "bin" / program), f"{major}.{minor // 10}", gcc, limit and limit[1])
    return None


def _gcc_major(host: Host, variables: Variables) -> str | None:
    """Return gcc's major version from its real file name, as on Debian, or else from its only lib/gcc version."""
    chosen = variables.get("CC") or variables.get("NVCC_CCBIN") or "gcc"
    if not (program := _on_path(chosen, host, variables)) or not re.search(r"gcc|g\+\+|-cc", real_path(program).name):
        return None
    real = real_path(program)
    if suffix := re.search(r"-(\d\d?)$", real.name):
        return suffix[1]
    support = real.parent.parent / "lib/gcc"
    versions = (name for target in UNWATCHED.names_in(support) for name in UNWATCHED.names_in(support / target))
    majors = {str(numbers[0]) for numbers in map(numbers_in, versions) if numbers}
    return majors.pop() if len(majors) == 1 else None


def _on_path(program: str, host: Host, variables: Variables) -> Path | None:
    return next(filter(UNWATCHED.is_file, (folder / program for folder in host.folders(variables, "PATH"))), None)
