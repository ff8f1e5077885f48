"""Look up PyTorch's builds for each CUDA, and their matching add-ons, in releases.toml."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from packaging.specifiers import SpecifierSet

from cudacanary.binaries.fatbin import Target
from cudacanary.codec import from_plain
from cudacanary.frameworks.offers import Offer
from cudacanary.inventory.nvidia.compatibility import driver_runs, same_cuda
from cudacanary.model.remedies import Release
from cudacanary.system.files.resources import read_table
from cudacanary.text import dotted, numbers_in

Row = dict[str, Any]
_TABLE = Path(__file__).with_name("releases.toml")
OWN_ADD_ONS = ("torchvision", "torchaudio")
# The wheels for Linux were ready one release earlier.
_FIRST_FOR_NUMPY_2 = (2, 4)


def variant_for(release: str, cuda: str | None, gpus: Sequence[int], driver_cuda: str | None) -> Release | None:
    """Return the release built for a CUDA other than `cuda` that suits these GPUs and this driver."""
    for row in _variants_of(release):
        targets = [Target(architecture) for architecture in row["architectures"]]
        has_code = all(any(target.runs_on(gpu, numbers_in(row["cuda"])) for target in targets) for gpu in gpus)
        runs = not driver_cuda or driver_runs(driver_cuda, row["cuda"])
        if has_code and runs and row["cuda"] != cuda:
            return Release("torch", f"{release}+{row['name']}", row["cuda"])
    return None


def add_on_series(version: str, add_on: str) -> str | None:
    rows = (row for row in read_table(_TABLE)["releases"] if numbers_in(row["torch"])[:2] == numbers_in(version)[:2])
    return next((dotted(numbers_in(row[add_on])[:2]) for row in rows if add_on in OWN_ADD_ONS), None)


def offers(index_for: Callable[[str], str | None]) -> Iterator[Offer]:
    """Yield each release's builds, the default variant first. On Windows the default index has only CPU builds."""
    for release in (row for row in read_table(_TABLE)["releases"] if "python" in row):
        for variant in sorted(_variants_of(release["torch"]), key=lambda row: row["name"] != release["default"]):
            label, is_default = f"+{variant['name']}", variant["name"] == release["default"]
            if is_default:
                yield _offer(release, variant, "", None, ("linux",))
            systems = ("windows",) if is_default else ("linux", "windows")
            yield _offer(release, variant, label, index_for(label), systems)


def _offer(release: Row, variant: Row, label: str, index: str | None, systems: tuple[str, ...]) -> Offer:
    torch = Offer(
        distribution="torch",
        version=release["torch"] + label,
        index=index,
        cuda=variant["cuda"],
        python=release["python"],
        systems=systems,
        # The builds for CUDA 12.6 were the first to be made on the newer system.
        glibc="2.28" if numbers_in(variant["cuda"]) >= (12, 6) else release["glibc"],
        code=" ".join(f"sm_{architecture}" for architecture in variant["architectures"]),
        constraints=("numpy<2",) if numbers_in(release["torch"]) < _FIRST_FOR_NUMPY_2 else (),
    )
    add_ons = {name: replace(torch, distribution=name, version=release[name] + label) for name in OWN_ADD_ONS}
    for row in read_table(_TABLE)["xformers"]:
        if row["torch"] == release["torch"] and same_cuda(row["cuda"], variant["cuda"]):
            add_ons["xformers"] = from_plain(Offer, row | {"distribution": "xformers"})
    return replace(torch, add_ons=add_ons)


def _variants_of(release: str) -> list[Row]:
    plain = dotted(numbers_in(release) or (0,))
    return [row for row in read_table(_TABLE)["variants"] if SpecifierSet(row["torch"]).contains(plain)]
