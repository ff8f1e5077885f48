"""The faults that no requirement, record or variable accounts for."""

from collections.abc import Iterator
from pathlib import Path

from cudacanary.checks.case import Case
from cudacanary.checks.cuda_advice import add_to_path
from cudacanary.checks.way_back import or_else, way_back
from cudacanary.frameworks.recipe import Release
from cudacanary.inventory.nvidia.catalog import component_of
from cudacanary.inventory.packages.conda import CondaPackage
from cudacanary.loaders.trace import Fault, FaultKind
from cudacanary.model.report import Finding, Fix
from cudacanary.system.footprint import names_in
from cudacanary.text import listing

_WINDOWS_ADVICE = {
    "zlibwapi.dll": "Use cuDNN 8.9.5 or later, which does not import it, or put a 64-bit build that you trust on PATH",
}


def check(case: Case) -> Iterator[Finding]:
    if missing := case.claim(lambda fault: fault.kind is FaultKind.MISSING):
        yield _missing(case, missing)
    while case.unexplained:
        fault = case.unexplained[0]
        faults = case.claim_files(fault.suspects[:1])
        yield (_damaged if fault.kind is FaultKind.DAMAGED else _incompatible)(case, faults)


def _missing(case: Case, faults: list[Fault]) -> Finding:
    name = faults[0].name
    names = listing((fault.name for fault in faults), 1)
    before = case.last_good.libraries.get(name) if case.last_good else None
    like = case.build.package
    if before and before.owner and case.advisor.good_version(before.owner, like):
        now = case.packages.installed(before.owner, like=like) if like else None
        if not now or case.advisor.has_moved(now):
            change = f"{now} no longer has" if now else f"went with {before.owner}"
            title = f"{case.build.name} needs {names}, which {change}"
            fix = case.advisor.restore([before.owner], like)
            return case.finding("library-missing", title, faults, [now or before.owner], fix)

    host, user = case.inventory.host, faults[0].needed_by
    needs = f"{case.build.name} needs {names}"
    if like and (mended := case.build.recipe.mended_in(case.build, name)):
        release = Release(like.name, mended, case.build.cuda or "", "")
        fix = case.advisor.switch(release, f"Install {like.name} {mended}, which does not need it.")
        return case.finding("library-missing", f"{like} needs {names}, and shipped without it", faults, [like], fix)
    if folder := case.folder_with(faults[0]):
        title = f"{needs}: installed, but not on {'the DLL search path' if host.windows else 'the library path'}"
        folders = dict.fromkeys(filter(None, [folder, *map(case.folder_with, faults)]))
        fix = or_else(way_back(case), _reach(case, name, list(folders)))
        return case.finding("library-unreachable", title, faults, [name, host.library_path], fix)
    if component_of(name):
        libraries = filter(None, (component_of(fault.name) for fault in faults))
        back = way_back(case)
        forge = None if back else case.advisor.install_from_conda_forge(libraries)
        fix = forge or or_else(back, _cuda_advice(case, faults))
        if other := _other_version(case, name):
            title = f"{case.build} needs {names} (CUDA {case.build.cuda}), but only {other} is installed"
            return case.finding("cuda-version", title, faults, [case.build, name], fix)
    elif host.windows:
        fix = Fix(_WINDOWS_ADVICE.get(name, f"Install the 64-bit {name} from its maker") + ", never from a DLL site.")
    else:
        fix = Fix(f"Install the system package that provides {name}.")
    detail = f"It used to load from {before.path}." if before else ""
    title = needs + (f" for {user.name}" if host.windows and user else "")
    title += ": the only copy cannot be loaded" if faults[0].suspects else ": not installed"
    return case.finding("library-missing", title, faults, [fault.name for fault in faults], fix, detail)


def _cuda_advice(case: Case, faults: list[Fault]) -> str:
    labels = list(dict.fromkeys(known.label for fault in faults if (known := component_of(fault.name))))
    cuda, cudnn = case.build.cuda, f"cuDNN {case.build.cudnn or ''}".strip()
    if len(labels) == 1:
        return f"Install {labels[0]} for CUDA {cuda}, in a version that has {faults[0].name}."
    what = f"CUDA {cuda}" + (f" and {cudnn}" if "cuDNN" in labels else "")
    return f"Install {what} beside any other CUDA, and put the libraries' folder on {case.inventory.host.library_path}."


def _other_version(case: Case, name: str) -> str | None:
    """The same library under another major."""
    host = case.inventory.host
    folders = [*host.folders(case.inventory.variables, host.library_path), *case.inventory.toolkits]
    files = [record.path.name for package in case.packages.all for record in package.binaries]
    files += [file for folder in folders for file in names_in(folder)]
    versioned = (
        file for file in files if file.startswith(f"{name.partition('.so')[0]}.so.") and not file.startswith(name)
    )
    return min(versioned, key=len, default=None)


def _reach(case: Case, name: str, folders: list[Path]) -> str:
    folder = folders[0]
    if not case.inventory.host.windows:
        return f"Add {':'.join(map(str, folders))} to LD_LIBRARY_PATH for this environment."
    searches = [lookup.attempts for lookup in case.trace.lookups if lookup.name == name]
    if any(attempt.place.variable for attempts in searches for attempt in attempts):
        step = add_to_path(case, folder)
        return f"{step[:1].upper()}{step[1:]}, then open a new terminal."
    return f"Python 3.8 and later ignore PATH here. Call os.add_dll_directory({str(folder)!r}) before the import."


def _damaged(case: Case, faults: list[Fault]) -> Finding:
    path = faults[0].suspects[0].path
    fix = Fix(f"Reinstall whatever provides {path}. No Python package lists it.")
    return case.finding("library-damaged", f"{faults[0].name} is damaged", faults, [path], fix)


def _incompatible(case: Case, faults: list[Fault]) -> Finding:
    fault = faults[0]
    library = fault.suspects[0]
    owners = [case.packages.owner(suspect.path) for suspect in fault.suspects]
    moved = [owner for owner in owners if owner and case.advisor.has_moved(owner)]
    if not moved and library is fault.needed_by:  # the symbol could be any library's
        loaded = dict.fromkeys(case.packages.owner(other.path) for other in case.trace.libraries)
        moved = [owner for owner in loaded if owner and case.advisor.has_moved(owner)]

    culprit = moved[0] if moved else owners[0]
    if moved:
        fix = case.advisor.restore([owner.name for owner in moved if type(owner) is type(culprit)], culprit)
    elif library is fault.needed_by:
        fix = Fix(f"Reinstall {case.build.name} and its libraries as one matching set.")
    elif culprit:
        fix = case.advisor.upgrade(culprit)
    elif case.inventory.environment.kind == "conda" and isinstance(case.build.package, CondaPackage):
        fix = Fix(f"Install a newer {library.name} into this environment with conda.")
    elif library.path.is_relative_to(case.build.site.path):
        fix = Fix(f"Remove {library.path}. No package lists it, and it is found before the right copy.")
    elif case.inventory.host.windows:
        fix = Fix(f"Replace {library.path} with the version that {fault.suspects[-1].name} was built for.")
    else:
        fix = Fix(f"Update the system's {library.name}, or use a build of {case.build.name} that suits it.")

    origin = f"from {owners[0]}" if owners[0] else f"in {library.path.parent}"
    user = fault.needed_by.name if fault.needed_by else case.build.name
    if fault.versions:
        label = component.label if (component := component_of(library.name)) else library.name
        title = f"{case.build} needs {label} {fault.versions[0]}, but finds {fault.versions[1]} {origin}"
    elif library is fault.needed_by:
        title = f"{library.name} needs symbols that " + (
            f"went with the change to {culprit}" if moved else "no library has"
        )
    else:
        title = f"{library.name} {origin} does not have what {user} needs"
    return case.finding("library-incompatible", title, faults, [culprit or library.path], fix)
