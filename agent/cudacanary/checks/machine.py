"""The processor or the C library cannot run the framework."""

from collections.abc import Iterator

from cudacanary.checks.case import Case
from cudacanary.checks.way_back import way_back
from cudacanary.loaders.trace import Fault, FaultKind
from cudacanary.model.report import Finding, Fix, Severity, Step


def check(case: Case) -> Iterator[Finding]:
    build = case.build
    if build.needs_avx and (flags := case.inventory.kernel.cpu_flags) and "avx" not in flags:
        case.settled = True
        advice = (
            "Let the virtual machine expose AVX." if "hypervisor" in flags else f"Use a {build.name} built without AVX."
        )
        title = f"{build} needs a processor with AVX, which this one lacks"
        fix = way_back(case) or Fix(advice)
        yield Finding("cpu-unsupported", Severity.ERROR, title, "", (str(build),), fix, build.name, Step.IMPORT)
    elif faults := case.claim(lambda fault: fault.kind is FaultKind.EXECUTABLE_STACK):
        yield executable_stack(case, faults)


def executable_stack(case: Case, faults: list[Fault]) -> Finding:
    library = faults[0].suspects[0]
    owner = case.packages.owner(library.path)
    title = f"{owner or library.name} asks for an executable stack, which glibc 2.41 and later refuse"
    fix = Fix(
        f"Upgrade {owner.name if owner else library.name}, or run `patchelf --clear-execstack` on {library.path}."
    )
    return case.finding("executable-stack", title, faults, [owner or library.path], fix)
