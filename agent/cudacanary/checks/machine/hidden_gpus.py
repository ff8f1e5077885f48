"""CUDA_VISIBLE_DEVICES hides every GPU."""

from collections.abc import Iterator

from msgspec.structs import replace

from cudacanary.checks.explanation import Explanation, Remaining
from cudacanary.checks.facts import MachineFacts
from cudacanary.inventory.nvidia.driver import INVALID_DEVICE, NO_DEVICE
from cudacanary.model.culprits import VariableRef
from cudacanary.model.finding import Severity
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import RemoveFromVariable
from cudacanary.sentences import machine as say

_NAME = "CUDA_VISIBLE_DEVICES"


def check(facts: MachineFacts, remaining: Remaining) -> Iterator[Explanation]:
    value = facts.inventory.variables.get(_NAME)
    if value is None or not facts.gpu_is_lost or facts.driver.init_code not in (0, NO_DEVICE, INVALID_DEVICE):
        return
    if value.partition(",")[0].strip() == "0":  # it would show the first GPU, so the fault is elsewhere
        return
    message = say.HIDES_EVERY_GPU(variable=_NAME, value=value)
    finding = facts.lost_gpu(Kind.GPU_HIDDEN, message, RemoveFromVariable(_NAME, (value,)), VariableRef(_NAME))
    severity = Severity.WARNING if value in ("", "-1") else Severity.ERROR  # people set these two on purpose
    yield Explanation(replace(finding, severity=severity, outside_environment=True), is_final=True)
