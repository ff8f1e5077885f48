"""The ways to a CUDA Toolkit or a cuDNN that a Windows machine lacks."""

from collections.abc import Sequence
from pathlib import Path

from cudacanary.checks.facts import Facts
from cudacanary.inventory.nvidia.catalog import cudnn_major
from cudacanary.inventory.nvidia.downloads import cudnn_page, downloaded_cudnn, toolkit_page
from cudacanary.model.remedies import (
    Advice,
    InstallCudaExtras,
    InstallFromCondaForge,
    InstallNvidiaWheels,
    Remedy,
    Unpack,
)
from cudacanary.sentences import loading
from cudacanary.sentences import windows as say


def by_one_command(facts: Facts, libraries: Sequence[str], *, searches_path: bool) -> list[Remedy]:
    """The installs that could bring these DLLs, the best first."""
    build = facts.build
    ways: list[Remedy] = [InstallFromCondaForge(tuple(libraries))]
    if any(package.extras & build.cuda_extras for package in build.packages):
        ways.append(InstallCudaExtras())
    return [*ways, InstallNvidiaWheels(tuple(libraries))] if searches_path else ways


def cudnn_at_hand(facts: Facts, dll: str) -> tuple[Path | None, Unpack | None]:
    """The folder with the right cuDNN, and the unpacking that has to make it, if that is still in a zip file."""
    if folder := facts.cuda_folders.with_cudnn(dll, facts.build.cudnn, facts.build.cuda):
        return folder, None
    home = facts.inventory.host.home(facts.inventory.variables)
    if not (found := downloaded_cudnn(home, dll, facts.build.cudnn, facts.build.cuda)):
        return None, None
    archive, inside = found
    folder = home / archive.stem  # people clear Downloads out
    return folder / inside, Unpack(str(archive), str(folder))


def download_cudnn(facts: Facts, dll: str) -> Advice:
    build, major = facts.build, cudnn_major(dll)
    needed = loading.CUDNN_MAJOR(major=major, cuda=build.cuda)
    if build.cudnn and build.cudnn.startswith(f"{major}."):
        needed = loading.CUDNN_FROM(floor=build.cudnn, major=major, cuda=build.cuda)
    return Advice(say.DOWNLOAD_CUDNN(cudnn=needed, page=cudnn_page(major)))


def download_toolkit(version: str) -> Advice:
    return Advice(say.DOWNLOAD_TOOLKIT(version=version, page=toolkit_page(version)))
