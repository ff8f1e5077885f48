"""Which wheels were compiled on this machine. Installing one again without its flags gives a build without CUDA."""

from cudacanary.frameworks.registry import is_framework
from cudacanary.frameworks.standalone import Row, rows
from cudacanary.inventory.nvidia.catalog import is_nvidias
from cudacanary.inventory.packages.wheels import Wheel
from cudacanary.messages import Message, Sentence


def is_built_here(wheel: Wheel) -> bool:
    if (stated := rows().get(wheel.name, Row()).built_here) is not None:
        return stated
    return _may_be_built_here(wheel) and (wheel.was_built_by_installer or not wheel.is_from_index)


def may_exist_only_here(wheel: Wheel) -> bool:
    """Return whether these exact files may be impossible to download again. Editable installs keep their own code."""
    source = wheel.direct_url
    if source.url.startswith("file:"):
        return not source.is_editable
    return is_built_here(wheel) or _may_be_built_here(wheel) or bool(source.vcs_info and wheel.binaries)


def _may_be_built_here(wheel: Wheel) -> bool:
    is_published = is_framework(wheel.name) or wheel.name in ("torchvision", "torchaudio", "torchtext", "triton")
    if not wheel.binaries or is_published or is_nvidias(wheel.name):
        return False
    return wheel.has_plain_linux_tag or wheel.was_built_by_installer


def how_to_build(name: str, version: str) -> Message:
    if flags := rows().get(name, Row()).build_flags:
        template = Sentence(
            "It is compiled when it is installed, and has CUDA only with {flags}. Set that, and install {name} "
            "{version} with --no-cache-dir."
        )
        return template(name=name, version=version, flags=flags)
    template = Sentence(
        "{name} {version} seems to have been compiled on this machine. Build it again with the same flags: without "
        "them it may lose CUDA."
    )
    return template(name=name, version=version)
