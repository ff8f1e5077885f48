"""What the error of a failed probe says about its cause. config/errors.toml has the wordings for pasted errors."""

import re
from typing import TYPE_CHECKING

from cudacanary.frameworks.recipe import Recipe

if TYPE_CHECKING:
    from cudacanary.probes.framework_run import Failure

_DOES_NOT_LINK = re.compile(
    r"undefined symbol|operator \S+ does not exist|different CUDA|DLL load failed|WinError 12[67]"
)
_NO_MEMORY = re.compile(
    r"(?i)MemoryError|out.?of.?memory|cannot allocate memory(?! in static TLS)|bad_alloc|WinError 1455"
)
_CANNOT_OPEN = re.compile(r"(lib[^\s/]+): cannot open")
_NVIDIAS = re.compile(r"lib(cu(?!da\.so)|nv(?!idia))")


def does_not_fit(failure: "Failure", recipe: Recipe) -> bool:
    """Whether an add-on's import failed over the framework or CUDA, and not for a reason of its own."""
    text = str(failure.error)
    absent = _CANNOT_OPEN.findall(text)
    lacks_library = any(recipe.has_library(name) or _NVIDIAS.match(name) for name in absent)
    return failure.crashed or lacks_library or bool(_DOES_NOT_LINK.search(text))


def lacks_driver(error: object) -> bool:
    return "libcuda.so.1" in str(error)


def lacks_memory(error: str) -> bool:
    return bool(_NO_MEMORY.search(error))


def mentions(failure: "Failure", name: str) -> bool:
    """Whether the error, or the file that raised it, names a package."""
    text = f"{failure.error} {failure.raised_in or ''} {failure.more}"
    return bool(re.search(rf"(?i)\b{re.escape(name.replace('-', '_'))}\b", text))
