"""The ways to a CUDA Toolkit or a cuDNN that a Windows machine lacks."""

from collections.abc import Sequence
from pathlib import Path

from cudacanary.checks.facts import Facts
from cudacanary.frameworks.cudnn import needed_cudnn
from cudacanary.inventory.nvidia.cuda_folders import cudnn_major
from cudacanary.inventory.nvidia.downloads import cudnn_page, downloaded_cudnn, toolkit_page
from cudacanary.model.remedies import (
    Advice,
    InstallCudaExtras,
    InstallFromCondaForge,
    InstallNvidiaWheels,
    Remedy,
    Unpack,
)
from cudacanary.sentences import windows as say


def by_one_command(facts: Facts, libraries: Sequence[str], *, searches_path: bool) -> list[Remedy]:
    """The installs that could bring these DLLs, the best first."""
    build = facts.build
    ways: list[Remedy] = [InstallFromCondaForge(tuple(libraries))]
    if any(package.extras & build.cuda_extras for package in build.packages):
        ways.append(InstallCudaExtras())
    return [*ways, InstallNvidiaWheels(tuple(libraries))] if searches_path else ways


def cudnn_in_downloads(facts: Facts, dll: str) -> tuple[Unpack, Path] | None:
    """The unpacking of a zip file that has the right cuDNN, and the folder that its DLL then lies in."""
    home = facts.inventory.host.home(facts.inventory.variables)
    if not (found := downloaded_cudnn(home, dll, facts.build.cudnn, facts.build.cuda)):
        return None
    archive, inside = found
    folder = home / archive.stem  # people clear Downloads out
    return Unpack(str(archive), str(folder)), folder / inside


def download_cudnn(facts: Facts, dll: str) -> Advice:
    return Advice(say.DOWNLOAD_CUDNN(cudnn=needed_cudnn(facts.build, dll), page=cudnn_page(cudnn_major(dll))))


def download_toolkit(version: str) -> Advice:
    return Advice(say.DOWNLOAD_TOOLKIT(version=version, page=toolkit_page(version)))
