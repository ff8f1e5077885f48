"""Which cuDNN a build needs, and how 8 and 9 load: a small front library opens the real ones by name on first use."""

from collections.abc import Callable, Mapping

from cudacanary.frameworks.python import LinuxPython
from cudacanary.frameworks.recipe import Python
from cudacanary.inventory.nvidia.catalog import would_ship
from cudacanary.inventory.packages.installed import Dependency
from cudacanary.loaders.trace import Fault, FaultKind, Library, Need, Trace
from cudacanary.loaders.windows import WindowsProcess
from cudacanary.messages import Sentence
from cudacanary.model.finding import Step
from cudacanary.system.files.disk import Disk, real_path
from cudacanary.text import dotted, numbers_in

FROM_OTHER_INSTALL = Sentence("{file} belongs to another {product} than {companion}")
# For each major version: the part, when it is first needed, and how much. The first part holds the version.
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


def replay_cudnn(
    process: Python, disk: Disk, first_use: Step = Step.LIBRARIES, front: Library | None = None
) -> Library | None:
    """Open the parts of the loaded cuDNN, if there is one, and return the part that holds the version.

    `front` is for a wheel's own copy of the front library, whose name has a hash in it.
    """
    parts = _on_linux(process, first_use, front) if isinstance(process, LinuxPython) else _on_windows(process)
    for part in parts[1:]:
        if fault := _mismatch(part, parts[0], disk):
            process.trace.add_fault(fault)
    return parts[0] if parts else None


def is_from_another_install(library: Library, companion: Library, disk: Disk) -> bool:
    """Return whether `library` is in another folder than `companion`, and differs in size from the copy there."""
    beside = real_path(companion.path).with_name(library.name)
    sizes = {stamp and stamp.size for stamp in map(disk.stamp, (beside, library.path))}
    return library.path.parent != companion.path.parent and len(sizes) > 1


def cudnn_bounds(dependencies: Mapping[str, Dependency], *operators: str) -> list[str]:
    """Return the versions that the requirements on cuDNN's package give with these operators."""
    needs = (each.requirement for each in dependencies.values() if would_ship(each.requirement.name, "libcudnn.so"))
    return [spec.version for need in needs for spec in need.versions if spec.operator in operators]


def require_cudnn(trace: Trace, core: Library | None, user: str, built_with: Callable[[str], str | None]) -> None:
    """Add a fault unless cuDNN has the minor that the build was compiled with, or a later one of the same major."""
    if core and core.version and (needed := built_with(core.version)):
        found, wanted = numbers_in(core.version)[:2], numbers_in(needed)[:2]
        if found[:1] != wanted[:1] or found < wanted:
            template = Sentence("{user} was built with cuDNN {needed} and refuses {file}, which is {version}")
            evidence = template(user=user, needed=needed, file=core.path, version=core.version)
            versions = (dotted(wanted), core.version)
            step = Step.GPU if core.step is Step.IMPORT else core.step  # the import does not ask for the version
            trace.add_fault(Fault(FaultKind.INCOMPATIBLE, core.name, evidence, step, (core,), versions=versions))


def _on_linux(process: LinuxPython, first_use: Step, front: Library | None) -> list[Library]:
    """Return the parts that load, starting with the one that holds the version."""
    front = front or process.trace.loaded("libcudnn.so.")
    major = numbers_in(front.name.partition(".so.")[2])[:1] if front else ()
    if not front or not major or major[0] not in _PARTS:
        return [front] if front else []
    core_name = f"libcudnn_{_PARTS[major[0]][0][0]}.so.{major[0]}"
    # cuDNN tries names with its full version first. If the front library has none, read it from the part beside it.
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
            break
    return parts


def _on_windows(process: WindowsProcess) -> list[Library]:
    """Return the front library, which holds the version on Windows, and the parts that it finds on PATH."""
    if not (front := process.trace.loaded("cudnn64_")):
        return []
    (major,) = numbers_in((front.own_name or front.name).removeprefix("cudnn64_"))[:1] or (0,)
    parts = [front]
    for part, step, need in _PARTS.get(major, ()):
        when = Step.LATER if step is Step.LATER else Step.GPU
        if library := process.load(f"cudnn_{part}64_{major}.dll", when, caller=front, need=need):
            parts.append(library)
    return parts


def _mismatch(part: Library, core: Library, disk: Disk) -> Fault | None:
    if core.version and part.version and numbers_in(core.version)[:3] != numbers_in(part.version)[:3]:
        template = Sentence("{core} is cuDNN {version} but {part} is {other}; they must match")
        evidence = template(core=core.path, version=core.version, part=part.path, other=part.version)
        return Fault(FaultKind.INCOMPATIBLE, part.name, evidence, part.step, (part, core), core)
    if not part.version and is_from_another_install(part, core, disk):
        evidence = FROM_OTHER_INSTALL(file=part.path, product="cuDNN", companion=core.path)
        return Fault(FaultKind.INCOMPATIBLE, part.name, evidence, part.step, (part, core), core, certain=False)
    return None
