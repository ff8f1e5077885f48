"""cuDNN's DLL has the right name and so imports, but is not what the framework needs."""

from collections.abc import Iterator

from msgspec.structs import replace

from cudacanary.binaries.versions import CUDNN_PARTS_NAMING_CUBLAS
from cudacanary.checks.explanation import Explanation, Remaining, from_faults
from cudacanary.checks.facts import Facts
from cudacanary.checks.windows.getting_cuda import cudnn_at_hand, download_cudnn
from cudacanary.inventory.nvidia.catalog import is_renamed
from cudacanary.inventory.nvidia.compatibility import same_cuda
from cudacanary.loaders.trace import Library
from cudacanary.model.culprits import FileRef
from cudacanary.model.finding import Severity
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import AddToPath, Advice, BuildForThisCuda, Either, InOrder, Remedy
from cudacanary.sentences import windows as say


def check(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    front = facts.trace.loaded("cudnn64_")
    if not front or facts.packages.claims(front.path):  # a package's copy is judged by its record
        return
    build, name, kind = facts.build, front.name, Kind.CUDA_VERSION
    built_for = next(filter(None, map(facts.trace.loaded, CUDNN_PARTS_NAMING_CUBLAS)), front).cuda
    too_old = next((fault.versions for fault in remaining.faults if fault.name == name and fault.versions), None)
    if is_renamed(name, front.own_name):
        kind, found = Kind.LIBRARY_RENAMED, f"cuDNN {front.version}" if front.version else front.own_name
        message = say.RENAMED_CUDNN(name=name, own_name=front.own_name, build=build, found=found)
    elif too_old:
        message = say.CUDNN_TOO_OLD(build=build, needed=too_old[0], found=too_old[1])
    elif not same_cuda(built_for, build.cuda):
        message = say.CUDNN_FOR_OTHER_CUDA(build=build, cuda=build.cuda, name=name, built_for=built_for)
    else:
        return
    faults = [fault for fault in remaining.faults if fault.name == name or fault.needed_by is front]
    remedy = Either(_right_cudnn(facts, front), BuildForThisCuda())
    finding = from_faults(kind, message, faults, [FileRef(str(front.path))], remedy, say.LOADS_FROM(file=front.path))
    if kind is Kind.LIBRARY_RENAMED and not faults:  # the framework asks cuDNN for its version, and refuses another
        finding = replace(finding, severity=Severity.ERROR)
    yield Explanation(replace(finding, evidence=replace(finding.evidence, library=name)), faults)


def _right_cudnn(facts: Facts, front: Library) -> Remedy:
    steps: list[Remedy] = [] if front.place.variable else [Advice(say.DELETE(file=front.path))]
    right, unpack = cudnn_at_hand(facts, front.name)
    if unpack:
        steps.append(unpack)
    if not right:
        return InOrder((*steps, download_cudnn(facts, front.name)))
    return InOrder((*steps, AddToPath((str(right),), str(front.path.parent) if front.place.variable else None)))
