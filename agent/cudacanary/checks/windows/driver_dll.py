"""The build imports the driver's DLL, which is not installed."""

from collections.abc import Iterator

from cudacanary.checks.explanation import Explanation, Remaining, from_faults
from cudacanary.checks.facts import Facts
from cudacanary.loaders.trace import FaultKind
from cudacanary.model.culprits import DriverRef
from cudacanary.model.finding import Finding
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import Advice
from cudacanary.sentences import machine
from cudacanary.sentences import windows as say


def check(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    build, faults = facts.build, [f for f in remaining.of_kind(FaultKind.MISSING) if f.name == "nvcuda.dll"]
    if faults and facts.driver.is_described:
        yield Explanation(Finding.note(Kind.NO_GPU, machine.NO_GPU()), faults)
    elif faults and build.cuda:
        message = say.NEEDS_DRIVER(build=build)
        remedy = Advice(say.INSTALL_DRIVER(framework=build.name))
        yield Explanation(from_faults(Kind.DRIVER_MISSING, message, faults, [DriverRef()], remedy), faults)
