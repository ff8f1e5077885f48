"""The chain from the GPU to the add-ons, and the link at which it breaks."""

from dataclasses import dataclass

from cudacanary.model.report import EnvironmentReport, Finding, FrameworkReport, Machine, Severity

_GPU, _DRIVER, _CUDA, _CUDNN, _FRAMEWORK, _ADD_ONS = "GPU", "Driver", "CUDA libraries", "cuDNN", "Framework", "Add-ons"
_LINKS_BY_ID = {"gpu-test-failed": _GPU, "gpu-hidden": _GPU, "gpu-unsupported": _GPU}


@dataclass(frozen=True)
class Link:
    label: str
    text: str
    state: str
    """'error', 'warning', 'fine' or 'absent'."""


def stack_of(machine: Machine, environment: EnvironmentReport, framework: FrameworkReport) -> list[Link]:
    cudnn = next((library for library in framework.libraries if library.label == _CUDNN), None)
    texts = {
        _GPU: ", ".join(dict.fromkeys(gpu.name for gpu in machine.gpus)),
        _DRIVER: machine.driver,
        _CUDA: framework.cuda and f"for CUDA {framework.cuda}",
        _CUDNN: cudnn and (cudnn.found or (cudnn.name if cudnn.path else "not found")),
        _FRAMEWORK: f"{framework.label} {framework.version}",
        _ADD_ONS: ", ".join(framework.add_ons),
    }
    alarms = [finding for finding in environment.alarms if finding.framework in (None, framework.name)]
    worst: dict[str, Severity] = {_link_of(finding, framework): finding.severity for finding in reversed(alarms)}
    return [
        Link(label, str(text or "none"), worst.get(label) or ("fine" if text else "absent"))
        for label, text in texts.items()
    ]


def _link_of(finding: Finding, framework: FrameworkReport) -> str:
    if finding.id.startswith("driver-"):
        return _DRIVER
    if finding.id.startswith("add-on-"):
        return _ADD_ONS
    label = next((library.label for library in framework.libraries if library.name == finding.library), "")
    if "cudnn" in (finding.library or ""):
        return _CUDNN
    return _LINKS_BY_ID.get(finding.id) or (_CUDA if label and "C++" not in label else _FRAMEWORK)
