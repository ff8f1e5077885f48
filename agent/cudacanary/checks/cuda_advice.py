"""The two ways out of a CUDA or cuDNN that does not fit, on Windows: change it, or change the framework."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cudacanary.checks.case import Case
from cudacanary.frameworks.recipe import Release
from cudacanary.inventory.nvidia.cuda_folders import Cudnn, cudnns_in, toolkits_in
from cudacanary.inventory.variables.windows import expand
from cudacanary.model.report import Fix
from cudacanary.text import dotted, listing, numbers_in


def searched_folders(case: Case) -> list[Path]:
    """Where the loader looked for CUDA's DLLs, or would have."""
    attempts = (attempt for lookup in case.trace.lookups if lookup.name.startswith("cu") for attempt in lookup.attempts)
    return list(dict.fromkeys(attempt.place.folder for attempt in attempts))


def same_cuda(first: str | None, second: str | None) -> bool:
    """From CUDA 11 the minor releases of one major work together. What is not known does not differ."""
    one, other = numbers_in(first or "")[:2], numbers_in(second or "")[:2]
    length = 1 if one >= (11,) else min(len(one), len(other))
    return not other or one[:length] == other[:length]


def cudnn_fits(cudnn: Cudnn, needed: str | None, cuda: str | None) -> bool:
    found, wanted = numbers_in(cudnn.version)[:2], numbers_in(needed or cudnn.version)[:2]
    return found[:1] == wanted[:1] and found >= wanted[: len(found)] and same_cuda(cudnn.cuda, cuda)


def fitting_cudnn(case: Case, name: str) -> Cudnn | None:
    copies = (cudnn for folder in case.cuda_folders.all for cudnn in cudnns_in(folder))
    return next((c for c in copies if c.name == name and cudnn_fits(c, case.build.cudnn, case.build.cuda)), None)


def needed_cudnn(case: Case, name: str) -> str:
    """'cuDNN 7.4 or a later 7 for CUDA 10.0'."""
    major = name.removeprefix("cudnn64_").removesuffix(".dll")
    floor = case.build.cudnn if (case.build.cudnn or "").startswith(f"{major}.") else None
    return f"cuDNN {f'{floor} or a later {major}' if floor else major} for CUDA {case.build.cuda}"


def add_to_path(case: Case, folder: Path) -> str:
    """One step, as a phrase."""
    inventory = case.inventory
    for entry in inventory.host.entries(inventory.variables, "PATH"):
        if Path(expand(entry, inventory.variables).strip('" ')) == folder and Path(entry) != folder:
            flaw = "was not expanded" if "%" in entry else "has quotes or spaces around it"
            return f"change the PATH entry [{entry}], which {flaw}, to {folder}"
    return f"add {folder} to PATH"


def both_ways(case: Case, steps: Sequence[str]) -> Fix:
    """`steps` bring the CUDA and cuDNN that fit the framework. The commands do the reverse."""
    first = listing(steps, 4)
    summary = f"{first[:1].upper()}{first[1:]}, then open a new terminal."
    if not (release := _fitting_release(case)):
        return Fix(summary)
    other = f"{release.distribution} {release.version}, which fits CUDA {release.cuda} and cuDNN {release.cudnn}"
    return case.advisor.switch(release, f"{summary} Or install {other}.")


def _fitting_release(case: Case) -> Release | None:
    """The one that last worked, if it fits what is on PATH, or else the newest that does."""
    folders = searched_folders(case)
    toolkits = [version for folder in folders for version in toolkits_in(folder)]
    cudnns = [cudnn for folder in folders for cudnn in cudnns_in(folder)]
    fitting = [
        release
        for release in case.build.recipe.releases(case.build, case.inventory)
        if any(_toolkit_fits(toolkit, release.cuda) for toolkit in toolkits)
        and any(cudnn_fits(cudnn, release.cudnn, release.cuda) for cudnn in cudnns)
        and _series(release.version) != _series(case.build.version)
    ]
    for release in fitting:
        good = case.advisor.good_version(release.distribution, case.build.package)
        if good and _series(good) == _series(release.version):
            return replace(release, version=good)
    return fitting[0] if fitting else None


def _toolkit_fits(found: str, needed: str) -> bool:
    # CUDA 11.1 renamed cuSOLVER's DLL, so a build for 11.0 takes no later toolkit.
    return found == needed or (
        needed != "11.0" and same_cuda(found, needed) and numbers_in(found) >= numbers_in(needed)
    )


def _series(version: str) -> str:
    return dotted(numbers_in(version)[:2])
