"""Guess whether a site-packages folder has GPU packages, without opening a binary, to avoid most scans."""

import functools
import re
from pathlib import Path

from cudacanary.frameworks import FRAMEWORKS
from cudacanary.frameworks.standalone import rows
from cudacanary.system.files.disk import UNWATCHED, Stamp

# pip replaces the first letter with ~ in a folder that it is about to replace.
_FRAMEWORK_NAMES = "|".join(f"[{name[0]}~]{name[1:]}" for name in FRAMEWORKS)
_GPU_NAME = re.compile(rf"({_FRAMEWORK_NAMES})(_gpu|_cuda\w+)?(-.*-info)?|(nvidia|cuda)_.*-info")
# Matches a binary in RECORD that is named after CUDA, or is 100 MB or more, as those with CUDA kernels are.
_GPU_BINARY = re.compile(r"\.(?:so[.\d]*|dll|pyd),[^,\n]*,\d{9}|(?:cuda|cublas|cudnn)[^/,\n]*\.(?:so|dll|pyd)\b")


def seems_for_gpu(site: Path) -> bool:
    stamp = UNWATCHED.stamp(site)
    return stamp is not None and _seems_for_gpu(site, stamp)


@functools.lru_cache(maxsize=1024)
def _seems_for_gpu(site: Path, stamp: Stamp) -> bool:
    """Inspect the folder. `stamp` is only a cache key, which changes with every install."""
    names = UNWATCHED.names_in(site)
    records = [name for name in names if name.endswith(".dist-info")]
    if any(map(_GPU_NAME.fullmatch, names)):
        return True
    if any(record.partition("-")[0].replace("_", "-").lower() in rows() for record in records):
        return True
    return any(_may_use_cuda(site / record) for record in records)


def _may_use_cuda(info: Path) -> bool:
    tags = UNWATCHED.text_of(info / "WHEEL")
    if "-linux_" in tags and UNWATCHED.text_of(info / "INSTALLER").strip() in ("pip", "uv"):
        return True  # it was compiled here, and may link CUDA under any name
    return "-none-any" not in tags and bool(_GPU_BINARY.search(UNWATCHED.text_of(info / "RECORD")))
