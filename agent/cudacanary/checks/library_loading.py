"""Checks of libraries that the loader refuses or does not find."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from cudacanary.checks.facts import Explanation, Facts, Remaining, from_faults
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.catalog import component_of
from cudacanary.inventory.packages import Package
from cudacanary.loaders.trace import Fault, FaultKind, Library
from cudacanary.messages import Message, Sentence, listing, say
from cudacanary.model.culprits import Culprit, Ecosystem, FileRef, VariableRef
from cudacanary.model.finding import Finding, Kind, Severity
from cudacanary.model.remedies import (
    AddToPath,
    Advice,
    Either,
    FirstOf,
    InstallFromCondaForge,
    Release,
    Remedy,
    Restore,
    RestoreFramework,
    SwitchRelease,
    Upgrade,
)


def executable_stack(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """Report a framework or add-on library that asks for an executable stack, which newer glibc refuses."""
    if faults := remaining.of_kind(FaultKind.EXECUTABLE_STACK):
        yield Explanation(_executable_stack_finding(facts, faults), faults)
    for add_on, loads in facts.add_on_loads:
        if faults := [fault for load in loads for fault in load.faults if fault.kind is FaultKind.EXECUTABLE_STACK]:
            # The framework's probe does not test add-ons, so it cannot disprove this.
            yield Explanation(
                replace(_executable_stack_finding(facts, faults), step=None), packages=[add_on.package.name]
            )


def library_of_other_cuda(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """Report a framework that loads a library from a different CUDA than it was built for."""
    if not (faults := remaining.of_kind(FaultKind.OTHER_CUDA)):
        return
    build, library = facts.build, faults[0].suspects[0]
    source = facts.owner_of(library) or library.path.parent
    template = Sentence("{build} is built for CUDA {cuda}, but loads {library} from {source}")
    message = template(build=build, cuda=build.cuda, library=library.name, source=source)
    advice = Sentence("Use the build of {framework} for that CUDA, or give it an environment with CUDA {cuda} alone.")
    remedy = Advice(advice(framework=build.name, cuda=build.cuda))
    culprits = [build.ref, facts.packages.source_of(library.path)]
    yield Explanation(from_faults(Kind.CUDA_VERSION, message, faults, culprits, remedy), faults)


def needs_preloading(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """Note that the framework finds its libraries only if the program preloads them."""
    build, prelude = facts.build, facts.trace.prelude
    if prelude and not facts.trace.fails:
        template = Sentence("{framework} finds its CUDA libraries only if your program runs `{prelude}` first")
        message = template(framework=build.name, prelude=prelude)
        advice = Sentence("Run `{prelude}` before the GPU is first used, or put the libraries' folders on {variable}.")
        remedy = Advice(advice(prelude=prelude, variable=facts.inventory.host.library_path))
        yield Explanation(Finding(Kind.NEEDS_PRELOADING, Severity.NOTE, message, (build.ref,), remedy))


def unexplained_faults(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """Report the faults that no requirement, package record or variable accounts for."""
    while remaining.faults:
        if faults := remaining.of_kind(FaultKind.MISSING):
            finding = (
                _removed_with_package(facts, faults)
                or _never_shipped(facts, faults)
                or _not_on_search_path(facts, faults)
                or _not_installed(facts, faults)
            )
        else:
            first = remaining.faults[0]
            faults = remaining.faults_involving(first.suspects[:1])
            finding = _damaged(faults) if first.kind is FaultKind.DAMAGED else _incompatible(facts, faults)
        explanation = Explanation(finding, faults)
        remaining = remaining.after(explanation)
        yield explanation


def add_dll_directory_advice(folder: Path) -> Advice:
    template = Sentence("Python 3.8 and later ignore PATH here. Call os.add_dll_directory({folder}) before the import.")
    return Advice(template(folder=repr(str(folder))))


def _executable_stack_finding(facts: Facts, faults: list[Fault]) -> Finding:
    library = faults[0].suspects[0]
    owner = facts.owner_of(library)
    template = Sentence("{culprit} asks for an executable stack, which glibc 2.41 and later refuse")
    message = template(culprit=owner or library.name)
    name = owner.name if owner else library.name
    remedy = Advice(say("Upgrade {name}, or run `patchelf --clear-execstack` on {file}.", name=name, file=library.path))
    return from_faults(Kind.EXECUTABLE_STACK, message, faults, [facts.packages.source_of(library.path)], remedy)


def _names(faults: list[Fault]) -> Message:
    return listing((fault.name for fault in faults), 1)


def _removed_with_package(facts: Facts, faults: list[Fault]) -> Finding | None:
    before = facts.last_good.libraries.get(faults[0].name)
    if not before or not before.owner:
        return None
    owner = facts.sibling_ref(before.owner)
    now = facts.packages.installed(owner.name, owner.ecosystem)
    if not facts.last_good.version_of(owner) or (now and not facts.has_moved(now)):
        return None
    if now:
        template = Sentence("{framework} needs {names}, which {package} no longer has")
    else:
        template = Sentence("{framework} needs {names}, which went with {package}")
    message = template(framework=facts.build.name, names=_names(faults), package=now or owner)
    return from_faults(Kind.LIBRARY_MISSING, message, faults, [now.ref if now else owner], Restore((owner,)))


def _never_shipped(facts: Facts, faults: list[Fault]) -> Finding | None:
    build = facts.build
    if not build.package or not (version := build.recipe.fixed_in(build, faults[0].name)):
        return None
    release = Release(build.package.name, version, build.cuda or "")
    advice = say("Install {name} {version}, which does not need it.", name=release.distribution, version=version)
    message = say("{build} needs {names}, and shipped without it", build=build, names=_names(faults))
    return from_faults(Kind.LIBRARY_MISSING, message, faults, [build.ref], SwitchRelease(release, advice))


def _not_on_search_path(facts: Facts, faults: list[Fault]) -> Finding | None:
    if not (folder := facts.folder_with(faults[0])):
        return None
    host, name = facts.inventory.host, faults[0].name
    if host.windows:
        template = Sentence("{framework} needs {names}: installed, but not on the DLL search path")
        remedy = AddToPath((str(folder),)) if facts.searches_path_for(name) else add_dll_directory_advice(folder)
    else:
        template = Sentence("{framework} needs {names}: installed, but not on the library path")
        folders = dict.fromkeys(str(each) for each in map(facts.folder_with, faults) if each)
        remedy = Advice(say("Add {folders} to LD_LIBRARY_PATH for this environment.", folders=":".join(folders)))
    message = template(framework=facts.build.name, names=_names(faults))
    culprits: list[Culprit] = [FileRef(name), VariableRef(host.library_path)]
    return from_faults(Kind.LIBRARY_UNREACHABLE, message, faults, culprits, Either(RestoreFramework(), remedy))


def _not_installed(facts: Facts, faults: list[Fault]) -> Finding:
    build, first, names = facts.build, faults[0], _names(faults)
    remedy = _install_remedy(facts, faults)
    if component_of(first.name) and (other := _other_major(facts.inventory, first.name)):
        template = Sentence("{build} needs {names} (CUDA {cuda}), but only {other} is installed")
        message = template(build=build, names=names, cuda=build.cuda, other=other)
        return from_faults(Kind.CUDA_VERSION, message, faults, [build.ref, FileRef(first.name)], remedy)
    if facts.inventory.host.windows and first.needed_by:
        names = say("{names} for {user}", names=names, user=first.needed_by.name)
    if first.suspects:
        message = say("{framework} needs {names}: the only copy cannot be loaded", framework=build.name, names=names)
    else:
        message = say("{framework} needs {names}: not installed", framework=build.name, names=names)
    before = facts.last_good.libraries.get(first.name)
    details = [say("It used to load from {file}.", file=before.path)] if before else []
    return from_faults(Kind.LIBRARY_MISSING, message, faults, [FileRef(f.name) for f in faults], remedy, *details)


def _install_remedy(facts: Facts, faults: list[Fault]) -> Remedy:
    name = faults[0].name
    if component_of(name):
        fallback = Either(RestoreFramework(), Advice(_cuda_advice(facts, faults)))
        from_conda_forge = InstallFromCondaForge(tuple(fault.name for fault in faults))
        return fallback if facts.changed_parts else FirstOf((from_conda_forge, fallback))
    if name == "zlibwapi.dll":
        advice = say(
            "Use cuDNN 8.9.5 or later, which does not import it, or put a 64-bit build that you trust on PATH, "
            "never from a DLL site."
        )
        return Advice(advice)
    if facts.inventory.host.windows:
        return Advice(say("Install the 64-bit {name} from its maker, never from a DLL site.", name=name))
    return Advice(say("Install the system package that provides {name}.", name=name))


def _cuda_advice(facts: Facts, faults: list[Fault]) -> Message:
    products = {known.key: known for fault in faults if (known := component_of(fault.name))}
    cuda, variable = facts.build.cuda, facts.inventory.host.library_path
    if len(products) == 1:
        (product,) = products.values()
        template = Sentence("Install {product} for CUDA {cuda}, in a version that has {library}.")
        return template(product=product.label, cuda=cuda, library=faults[0].name)
    needed = [f"CUDA {cuda}"]
    if "cudnn" in products:
        needed.append(f"cuDNN {facts.build.cudnn or ''}".strip())
    template = Sentence("Install {products} beside any other CUDA, and put the libraries' folder on {variable}.")
    return template(products=listing(needed), variable=variable)


def _other_major(inventory: Inventory, name: str) -> str | None:
    """Return the file name of another major version of the library, if one is installed."""
    host, stem = inventory.host, name.partition(".so")[0]
    folders = [*host.folders(inventory.variables, host.library_path), *inventory.toolkits]
    files = [record.path.name for package in inventory.packages.all for record in package.binaries]
    files += [file for folder in folders for file in inventory.disk.names_in(folder)]
    return min((f for f in files if f.startswith(f"{stem}.so.") and not f.startswith(name)), key=len, default=None)


def _damaged(faults: list[Fault]) -> Finding:
    path = faults[0].suspects[0].path
    remedy = Advice(say("Reinstall whatever provides {file}. No Python package lists it.", file=path))
    message = say("{library} is damaged", library=faults[0].name)
    return from_faults(Kind.LIBRARY_DAMAGED, message, faults, [FileRef(str(path))], remedy)


def _incompatible(facts: Facts, faults: list[Fault]) -> Finding:
    fault = faults[0]
    library, user = fault.suspects[0], fault.needed_by.name if fault.needed_by else facts.build.name
    name, owner, moved = library.name, facts.owner_of(library), _moved_owners(facts, fault.suspects)
    if not moved and library is fault.needed_by:  # the symbol could be any library's
        moved = _moved_owners(facts, facts.trace.libraries)
    origin = say("from {owner}", owner=owner) if owner else say("in {folder}", folder=library.path.parent)
    if fault.versions:
        label = component.label if (component := component_of(name)) else name
        needed, found = fault.versions
        template = Sentence("{build} needs {product} {needed}, but finds {found} {origin}")
        message = template(build=facts.build, product=label, needed=needed, found=found, origin=origin)
    elif library is not fault.needed_by:
        message = say("{library} {origin} does not have what {user} needs", library=name, origin=origin, user=user)
    elif moved:
        message = say("{library} needs symbols that went with the change to {package}", library=name, package=moved[0])
    else:
        message = say("{library} needs symbols that no library has", library=name)
    if moved:
        restore = Restore(tuple(package.ref for package in moved if package.ecosystem is moved[0].ecosystem))
        return from_faults(Kind.LIBRARY_INCOMPATIBLE, message, faults, [moved[0].ref], restore)
    culprits = [facts.packages.source_of(library.path)]
    return from_faults(Kind.LIBRARY_INCOMPATIBLE, message, faults, culprits, _replace_remedy(facts, fault))


def _moved_owners(facts: Facts, libraries: Iterable[Library]) -> list[Package]:
    return [owner for owner in dict.fromkeys(map(facts.owner_of, libraries)) if owner and facts.has_moved(owner)]


def _replace_remedy(facts: Facts, fault: Fault) -> Remedy:
    build, library = facts.build, fault.suspects[0]
    if library is fault.needed_by:
        return Advice(say("Reinstall {framework} and its libraries as one matching set.", framework=build.name))
    if owner := facts.owner_of(library):
        return Upgrade(owner.ref)
    if build.ref.ecosystem is Ecosystem.CONDA:
        return Advice(say("Install a newer {library} into this environment with conda.", library=library.name))
    if library.path.is_relative_to(build.site.path):
        advice = say("Remove {file}. No package lists it, and it is found before the right copy.", file=library.path)
    elif facts.inventory.host.windows:
        user = fault.suspects[-1].name
        advice = say("Replace {file} with the version that {user} was built for.", file=library.path, user=user)
    else:
        template = Sentence("Update the system's {library}, or use a build of {framework} that suits it.")
        advice = template(library=library.name, framework=build.name)
    return Advice(advice)
