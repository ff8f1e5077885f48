"""Another libcuda.so.1 wins over the driver's own."""

from collections.abc import Iterator

from cudacanary.checks.explanation import Explanation, Remaining
from cudacanary.checks.facts import MachineFacts
from cudacanary.inventory.nvidia.driver import STUB_LIBRARY
from cudacanary.model.culprits import PackageRef, VariableRef
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import Advice, Remedy, RemoveFromVariable
from cudacanary.sentences import machine as say


def check(facts: MachineFacts, remaining: Remaining) -> Iterator[Explanation]:
    library, wsl_driver = facts.libcuda, facts.inventory.kernel.wsl_driver
    if not library:
        return
    is_stub = "stubs" in library.path.parts or (facts.asked_that_copy and facts.driver.init_code == STUB_LIBRARY)
    # The others are right on some machines, so only the driver's answer tells. A stub never is.
    if not facts.gpu_is_lost and not (is_stub and facts.has_gpu and not facts.asked_that_copy):
        return
    place, source = library.place, facts.inventory.packages.source_of(library.path)
    remedy: Remedy = Advice(
        say.UNINSTALL(package=source) if isinstance(source, PackageRef) else say.UNINSTALL_PROVIDER(file=source)
    )
    if is_stub or "compat" in library.path.parts:
        message = say.LOADS_STUB(rule=place.rule) if is_stub else say.LOADS_COMPAT(rule=place.rule)
        if place.is_ld_cache:
            remedy = Advice(say.EDIT_LD_CONF(folder=library.path.parent))
    elif wsl_driver and not library.path.is_relative_to(wsl_driver.parents[1]):
        message = say.LOADS_LINUX_DRIVER(rule=place.rule)
    else:
        return
    if place.variable:
        source, remedy = VariableRef(place.variable), RemoveFromVariable(place.variable, (place.entry or "",))
    finding = facts.lost_gpu(Kind.DRIVER_SHADOWED, message, remedy, source, say.CAME_FROM(file=library.path))
    yield Explanation(finding, is_final=True)
