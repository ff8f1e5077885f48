"""The page's stack diagram: the chain from the GPU to the project, and the link at which it breaks."""

from msgspec import Struct

from cudacanary.inventory.nvidia.catalog import component_of
from cudacanary.messages import Message, say, verbatim
from cudacanary.model.finding import Area, Finding
from cudacanary.model.report import EnvironmentReport, FrameworkReport, Machine

_GPU, _DRIVER, _CUDA = say("GPU"), say("Driver"), say("CUDA libraries")
_CUDNN, _FRAMEWORK, _ADD_ONS = say("cuDNN"), say("Framework"), say("Add-ons")
_PROJECT = say("Project")
_LINKS = {Area.GPU: _GPU, Area.DRIVER: _DRIVER, Area.ADD_ON: _ADD_ONS, Area.PROJECT: _PROJECT}


class Link(Struct, frozen=True):
    label: Message
    text: Message
    state: str
    """'error', 'warning', 'fine' or 'absent'."""


def stack_of(machine: Machine, environment: EnvironmentReport, framework: FrameworkReport) -> list[Link]:
    cudnn = next((library for library in framework.libraries if _link_of_library(library.name) is _CUDNN), None)
    texts = {
        _GPU: ", ".join(dict.fromkeys(gpu.name for gpu in machine.gpus)),
        _DRIVER: machine.driver,
        _CUDA: framework.cuda and say("for CUDA {cuda}", cuda=framework.cuda),
        _CUDNN: cudnn and (cudnn.found or (cudnn.name if cudnn.path else say("the needed version is missing"))),
        _FRAMEWORK: f"{framework.label} {framework.version}",
        _ADD_ONS: ", ".join(map(str, framework.add_ons)),
    }
    alarms = [finding for finding in environment.alarms if finding.framework in (None, framework.name)]
    worst = {_link_of(finding): str(finding.severity) for finding in reversed(alarms)}
    # Where the framework is broken, the imports that passed say little.
    imports = None if environment.imports_passed and environment.errors else environment.imports
    texts[_PROJECT] = say("Imports: {detail}", detail=imports.detail) if imports else None
    links = []
    for label, text in texts.items():
        placeholder = say("not tested") if label is _PROJECT else say("none")
        links.append(Link(label, verbatim(text or placeholder), worst.get(label) or ("fine" if text else "absent")))
    return links


def _link_of(finding: Finding) -> Message:
    return _LINKS.get(finding.kind.area) or _link_of_library(finding.evidence.library or "")


def _link_of_library(name: str) -> Message:
    if not (product := component_of(name)):
        return _FRAMEWORK
    return _CUDNN if product.key == "cudnn" else _CUDA
