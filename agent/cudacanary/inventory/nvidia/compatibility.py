"""Look up compatibility in config/cuda.toml. A missing entry gives None, which never causes an alert."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from cudacanary.codec import from_plain
from cudacanary.system.files.resources import table
from cudacanary.text import dotted, numbers_in


class Generation(Struct, frozen=True):
    """GPUs that current drivers have dropped."""

    name: str
    last_cuda: str
    last_driver: int


def cuda_family(cuda: str) -> tuple[int, ...]:
    """Return the numbers that compatible CUDA versions share: the major, and before CUDA 11 the minor too."""
    numbers = numbers_in(cuda)[:2]
    return numbers[:1] if numbers >= (11,) else numbers


def same_cuda(first: str | None, second: str | None) -> bool:
    """Return whether two CUDA versions are compatible. An unknown number matches any other."""
    return all(one == other for one, other in zip(cuda_family(first or ""), cuda_family(second or ""), strict=False))


def driver_runs(offered: str, needed: str) -> bool:
    """Return whether a driver that supports CUDA `offered` can run a build for CUDA `needed`."""
    return numbers_in(offered) >= cuda_family(needed)


def oldest_driver(cuda: str, system: str) -> str | None:
    key = dotted(cuda_family(cuda))
    return next((str(row[system]) for row in table("cuda.toml")["drivers"] if row["cuda"] == key), None)


def cuda_of_driver(version: str) -> str | None:
    """Return the newest CUDA version that a driver is known to support."""
    rows = [row for row in table("cuda.toml")["branches"] if (row["first"],) <= numbers_in(version)[:1]]
    return str(rows[-1]["cuda"]) if rows else None


def is_known_driver(version: str) -> bool:
    return numbers_in(version)[:1] <= (table("cuda.toml")["branches"][-1]["first"],)


def is_known_cuda(cuda: str) -> bool:
    return cuda_family(cuda) <= numbers_in(table("cuda.toml")["drivers"][-1]["cuda"])


def first_branch_for(cuda: str) -> int | None:
    rows = (row for row in table("cuda.toml")["branches"] if numbers_in(row["cuda"]) >= numbers_in(cuda))
    return next((int(row["first"]) for row in rows), None)


def cuda_for_ptx(version: tuple[int, int]) -> str | None:
    return next((str(row["cuda"]) for row in table("cuda.toml")["ptx"] if row["version"] == dotted(version)), None)


def first_cuda_for(architecture: int) -> str | None:
    rows = (row for row in table("cuda.toml")["first_cuda"] if row["architecture"] // 10 == architecture // 10)
    return next((str(row["cuda"]) for row in rows if row["architecture"] <= architecture), None)


def first_branch_for_gpu(architecture: int) -> int | None:
    own = (row["cuda"] for row in table("cuda.toml")["later_minors"] if row["architecture"] == architecture)
    cuda = next(own, first_cuda_for(architecture))
    return first_branch_for(cuda) if cuda else None


def is_known_gpu(architecture: int) -> bool:
    return architecture in table("gpus.toml")["architectures"]


def old_generation(architecture: int) -> Generation | None:
    return _generation(lambda row: architecture < row["below"])


def old_generation_on_pci(device_id: int) -> Generation | None:
    return _generation(lambda row: any(first <= device_id <= last for first, last in row.get("pci", ())))


def needs_open_module(device_id: int) -> bool:
    return any(device_id >= row["first_pci"] for row in table("cuda.toml")["open_module"])


def _generation(matches: Callable[[dict[str, Any]], bool]) -> Generation | None:
    row = next(filter(matches, table("cuda.toml")["generations"]), None)
    return from_plain(Generation, row) if row else None
