"""How cuDNN 8 and 9 load: a small front library opens the real ones by name on first use."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from cudacanary.frameworks.linux_python import LinuxPython
from cudacanary.loaders.trace import Fault, FaultKind, Library, Need, Trace
from cudacanary.model.report import Step
from cudacanary.system.footprint import stamp_of
from cudacanary.text import dotted, numbers_in

if TYPE_CHECKING:
    from cudacanary.frameworks.recipe import Python
    from cudacanary.loaders.windows import WindowsProcess

# For each major: the part, when it is first needed, and how badly. The first part holds the version.
# Without an engine cuDNN falls back on the others, which fails for some convolutions only.
_PARTS = {
    8: (
        ("ops_infer", Step.LIBRARIES, Need.REQUIRED),
        ("cnn_infer", Step.GPU, Need.REQUIRED),
        ("ops_train", Step.LATER, Need.REQUIRED),
        ("cnn_train", Step.LATER, Need.REQUIRED),
        ("adv_infer", Step.LATER, Need.REQUIRED),
        ("adv_train", Step.LATER, Need.REQUIRED),
    ),
    9: (
        ("graph", Step.LIBRARIES, Need.REQUIRED),
        ("ops", Step.LATER, Need.REQUIRED),
        ("cnn", Step.LATER, Need.REQUIRED),
        ("adv", Step.LATER, Need.REQUIRED),
        ("engines_precompiled", Step.GPU, Need.LIKELY),
        ("heuristic", Step.GPU, Need.LIKELY),
        ("engines_runtime_compiled", Step.GPU, Need.OPTIONAL),
        ("engines_tensor_ir", Step.GPU, Need.OPTIONAL),
    ),
}
_OPENED_BY_GRAPH = ("engines_", "heuristic")


def replay_cudnn(process: "Python", first_use: Step = Step.LIBRARIES) -> Library | None:
    """Opens the parts of the cuDNN that is loaded, if one is. Returns the part that has the version."""
    return _on_linux(process, first_use) if isinstance(process, LinuxPython) else _on_windows(process)


def _on_linux(process: LinuxPython, first_use: Step) -> Library | None:
    front = process.trace.loaded("libcudnn.so.")
    major = numbers_in(front.name.removeprefix("libcudnn.so."))[:1] if front else ()
    if not front or not major or major[0] not in _PARTS:
        return front
    core_name = f"libcudnn_{_PARTS[major[0]][0][0]}.so.{major[0]}"
    # It asks for its own full version first. The front library does not state that; its neighbour does.
    own = numbers_in(front.version or process.version_of(front.path.with_name(core_name)) or "")[:3]
    suffixes = [dotted(own[:length]) for length in (3, 2) if major[0] >= 9 and len(own) == 3]

    parts: list[Library] = []
    for part, step, need in _PARTS[major[0]]:
        caller = parts[0] if parts and part.startswith(_OPENED_BY_GRAPH) else front
        names = (f"libcudnn_{part}.so.{suffix}" for suffix in suffixes)
        name = next((name for name in names if process.finds(name, caller)), f"libcudnn_{part}.so.{major[0]}")
        if library := process.dlopen(name, first_use if step is Step.LIBRARIES else step, caller=caller, need=need):
            parts.append(library)
        elif not parts:
            return None
    for fault in _mixed_parts(parts):
        process.trace.add_fault(fault)
    return parts[0]


def _on_windows(process: "WindowsProcess") -> Library | None:
    """Here the front library has the version. It finds its parts on PATH, not beside itself."""
    if not (front := process.trace.loaded("cudnn64_")):
        return None
    (major,) = numbers_in((front.own_name or front.name).removeprefix("cudnn64_"))[:1] or (0,)
    loaded = (
        process.load(
            f"cudnn_{part}64_{major}.dll", Step.LATER if step is Step.LATER else Step.GPU, caller=front, need=need
        )
        for part, step, need in _PARTS.get(major, ())
    )
    for fault in _mixed_parts([front, *filter(None, loaded)]):
        process.trace.add_fault(fault)
    return front


def _mixed_parts(parts: list[Library]) -> Iterator[Fault]:
    core, *others = parts
    for part in others:
        if core.version and part.version and numbers_in(core.version)[:3] != numbers_in(part.version)[:3]:
            evidence = f"{core.path} is cuDNN {core.version} but {part.path} is {part.version}; they must match"
            yield Fault(FaultKind.INCOMPATIBLE, part.name, evidence, part.step, (part, core), core)
        elif not part.version and is_from_another_install(part, core):
            evidence = f"{part.path} belongs to another cuDNN than {core.path}"
            yield Fault(FaultKind.INCOMPATIBLE, part.name, evidence, part.step, (part, core), core, certain=False)


def is_from_another_install(library: Library, companion: Library) -> bool:
    """For libraries that ship together: it is not the copy beside its companion, nor that copy's twin."""
    beside = Path(os.path.realpath(companion.path)).with_name(library.name)
    sizes = {stamp and stamp.size for stamp in map(stamp_of, (beside, library.path))}
    return library.path.parent != companion.path.parent and len(sizes) > 1


def require_cudnn(trace: Trace, core: Library | None, user: str, built_with: Callable[[str], str | None]) -> None:
    """A build needs the cuDNN minor that it was compiled with, or a later one of the same major."""
    if core and core.version and (needed := built_with(core.version)):
        found, wanted = numbers_in(core.version)[:2], numbers_in(needed)[:2]
        if found[:1] != wanted[:1] or found < wanted:
            evidence = f"{user} was built with cuDNN {needed} and refuses {core.path}, which is {core.version}"
            versions = (dotted(wanted), core.version)
            step = Step.GPU if core.step is Step.IMPORT else core.step  # the import does not ask for the version
            trace.add_fault(Fault(FaultKind.INCOMPATIBLE, core.name, evidence, step, (core,), versions=versions))
