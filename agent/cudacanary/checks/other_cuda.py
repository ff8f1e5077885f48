"""The framework finds its libraries only with help, or takes another CUDA's."""

from collections.abc import Iterator

from cudacanary.checks.case import Case
from cudacanary.loaders.trace import FaultKind, Prelude
from cudacanary.model.report import Finding, Fix, Severity


def check(case: Case) -> Iterator[Finding]:
    build = case.build
    if faults := case.claim(lambda fault: fault.kind is FaultKind.OTHER_CUDA):
        library = faults[0].suspects[0]
        owner = case.packages.owner(library.path)
        title = f"{build} is built for CUDA {build.cuda}, but loads {library.name} from {owner or library.path.parent}"
        fix = Fix(
            f"Use the build of {build.name} for that CUDA, or give it an environment with CUDA {build.cuda} alone."
        )
        yield case.finding("cuda-version", title, faults, [build, owner or library.path], fix)
    if (prelude := case.trace.prelude) and not any(fault.certain for fault in case.trace.faults):
        title = f"{build.name} finds its CUDA libraries only if your program runs `{prelude}` first"
        verb = "Import torch" if prelude is Prelude.TORCH else f"Call {prelude}"
        fix = Fix(
            f"{verb} before the GPU is first used, or put the libraries' folders on {case.inventory.host.library_path}."
        )
        yield case.verdict("needs-preloading", Severity.NOTE, title, "", [build], fix)
