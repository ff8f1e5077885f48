"""The faults that no requirement, record or variable accounts for."""

from collections.abc import Iterable, Iterator

from cudacanary.checks.explanation import Explanation, Remaining, from_faults
from cudacanary.checks.facts import Facts
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.catalog import component_of
from cudacanary.inventory.packages import Package
from cudacanary.loaders.trace import Fault, FaultKind, Library
from cudacanary.model.culprits import Culprit, Ecosystem, FileRef, VariableRef
from cudacanary.model.finding import Finding
from cudacanary.model.kinds import Kind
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
from cudacanary.sentences import libraries as say
from cudacanary.sentences.lists import listing
from cudacanary.sentences.message import Message


def check(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    while remaining.faults:
        if faults := remaining.of_kind(FaultKind.MISSING):
            finding = (
                _went_with_package(facts, faults)
                or _never_shipped(facts, faults)
                or _out_of_reach(facts, faults)
                or _nowhere(facts, faults)
            )
        else:
            first = remaining.faults[0]
            faults = remaining.suspecting(first.suspects[:1])
            finding = _damaged(faults) if first.kind is FaultKind.DAMAGED else _incompatible(facts, faults)
        explanation = Explanation(finding, faults)
        remaining = remaining.after(explanation)
        yield explanation


def _names(faults: list[Fault]) -> Message:
    return listing((fault.name for fault in faults), 1)


def _went_with_package(facts: Facts, faults: list[Fault]) -> Finding | None:
    before = facts.last_good.libraries.get(faults[0].name)
    if not before or not before.owner:
        return None
    owner = facts.beside_framework(before.owner)
    now = facts.packages.installed(owner.name, owner.ecosystem)
    if not facts.last_good.version_of(owner) or (now and not facts.has_moved(now)):
        return None
    framework, names = facts.build.name, _names(faults)
    message = (
        say.NO_LONGER_HAS(framework=framework, names=names, package=now)
        if now
        else say.WENT_WITH(framework=framework, names=names, package=owner)
    )
    return from_faults(Kind.LIBRARY_MISSING, message, faults, [now.ref if now else owner], Restore((owner,)))


def _never_shipped(facts: Facts, faults: list[Fault]) -> Finding | None:
    build = facts.build
    if not build.package or not (version := build.recipe.mended_in(build, faults[0].name)):
        return None
    release = Release(build.package.name, version, build.cuda or "")
    remedy = SwitchRelease(release, say.INSTALL_MENDED(name=release.distribution, version=version))
    return from_faults(
        Kind.LIBRARY_MISSING, say.SHIPPED_WITHOUT(build=build, names=_names(faults)), faults, [build.ref], remedy
    )


def _out_of_reach(facts: Facts, faults: list[Fault]) -> Finding | None:
    if not (folder := facts.folder_with(faults[0])):
        return None
    host, name, framework, names = facts.inventory.host, faults[0].name, facts.build.name, _names(faults)
    reach: Remedy
    if host.windows:
        message = say.OFF_DLL_PATH(framework=framework, names=names)
        if facts.searches_path_for(name):
            reach = AddToPath((str(folder),))
        else:
            reach = Advice(say.ADD_DLL_DIRECTORY(folder=repr(str(folder))))
    else:
        message = say.OFF_LIBRARY_PATH(framework=framework, names=names)
        folders = dict.fromkeys(str(each) for each in map(facts.folder_with, faults) if each)
        reach = Advice(say.ADD_TO_LIBRARY_PATH(folders=":".join(folders)))
    culprits: list[Culprit] = [FileRef(name), VariableRef(host.library_path)]
    return from_faults(Kind.LIBRARY_UNREACHABLE, message, faults, culprits, Either(RestoreFramework(), reach))


def _nowhere(facts: Facts, faults: list[Fault]) -> Finding:
    build, first, names = facts.build, faults[0], _names(faults)
    remedy = _way_to_get(facts, faults)
    if component_of(first.name) and (other := _other_major(facts.inventory, first.name)):
        message = say.ONLY_OTHER_MAJOR(build=build, names=names, cuda=build.cuda, other=other)
        return from_faults(Kind.CUDA_VERSION, message, faults, [build.ref, FileRef(first.name)], remedy)
    if facts.inventory.host.windows and first.needed_by:
        names = say.FOR_USER(names=names, user=first.needed_by.name)
    message = (
        say.ONLY_COPY_FAILS(framework=build.name, names=names)
        if first.suspects
        else say.NOT_INSTALLED(framework=build.name, names=names)
    )
    before = facts.last_good.libraries.get(first.name)
    details = [say.USED_TO_LOAD(file=before.path)] if before else []
    return from_faults(Kind.LIBRARY_MISSING, message, faults, [FileRef(f.name) for f in faults], remedy, *details)


def _way_to_get(facts: Facts, faults: list[Fault]) -> Remedy:
    name = faults[0].name
    if component_of(name):
        anyhow = Either(RestoreFramework(), Advice(_cuda_advice(facts, faults)))
        from_conda_forge = InstallFromCondaForge(tuple(fault.name for fault in faults))
        return anyhow if facts.moved_parts else FirstOf((from_conda_forge, anyhow))
    if name == "zlibwapi.dll":
        return Advice(say.GET_ZLIBWAPI())
    if facts.inventory.host.windows:
        return Advice(say.GET_DLL(name=name))
    return Advice(say.GET_SYSTEM_PACKAGE(name=name))


def _cuda_advice(facts: Facts, faults: list[Fault]) -> Message:
    products = {known.key: known for fault in faults if (known := component_of(fault.name))}
    cuda, variable = facts.build.cuda, facts.inventory.host.library_path
    if len(products) == 1:
        (product,) = products.values()
        return say.INSTALL_PRODUCT(product=product.label, cuda=cuda, library=faults[0].name)
    needed = [f"CUDA {cuda}"]
    if "cudnn" in products:
        needed.append(f"cuDNN {facts.build.cudnn or ''}".strip())
    return say.INSTALL_CUDA(products=listing(needed), variable=variable)


def _other_major(inventory: Inventory, name: str) -> str | None:
    """The same library under another major, if one is installed."""
    host, stem = inventory.host, name.partition(".so")[0]
    folders = [*host.folders(inventory.variables, host.library_path), *inventory.toolkits]
    files = [record.path.name for package in inventory.packages.all for record in package.binaries]
    files += [file for folder in folders for file in inventory.disk.names_in(folder)]
    return min((f for f in files if f.startswith(f"{stem}.so.") and not f.startswith(name)), key=len, default=None)


def _damaged(faults: list[Fault]) -> Finding:
    path = faults[0].suspects[0].path
    remedy = Advice(say.REINSTALL_PROVIDER(file=path))
    return from_faults(
        Kind.LIBRARY_DAMAGED, say.UNOWNED_DAMAGED(library=faults[0].name), faults, [FileRef(str(path))], remedy
    )


def _incompatible(facts: Facts, faults: list[Fault]) -> Finding:
    fault = faults[0]
    library, user = fault.suspects[0], fault.needed_by.name if fault.needed_by else facts.build.name
    owner, moved = facts.owner_of(library), _moved_owners(facts, fault.suspects)
    if not moved and library is fault.needed_by:  # the symbol could be any library's
        moved = _moved_owners(facts, facts.trace.libraries)
    origin = say.FROM_PACKAGE(owner=owner) if owner else say.IN_FOLDER(folder=library.path.parent)
    if fault.versions:
        label = component.label if (component := component_of(library.name)) else library.name
        message = say.FINDS_OTHER_VERSION(
            build=facts.build, product=label, needed=fault.versions[0], found=fault.versions[1], origin=origin
        )
    elif library is not fault.needed_by:
        message = say.LACKS_WHAT_IS_NEEDED(library=library.name, origin=origin, user=user)
    elif moved:
        message = say.SYMBOLS_WENT(library=library.name, package=moved[0])
    else:
        message = say.SYMBOLS_NOWHERE(library=library.name)
    if moved:
        restore = Restore(tuple(package.ref for package in moved if package.ecosystem is moved[0].ecosystem))
        return from_faults(Kind.LIBRARY_INCOMPATIBLE, message, faults, [moved[0].ref], restore)
    culprits = [facts.packages.source_of(library.path)]
    return from_faults(Kind.LIBRARY_INCOMPATIBLE, message, faults, culprits, _way_to_replace(facts, fault))


def _moved_owners(facts: Facts, libraries: Iterable[Library]) -> list[Package]:
    return [owner for owner in dict.fromkeys(map(facts.owner_of, libraries)) if owner and facts.has_moved(owner)]


def _way_to_replace(facts: Facts, fault: Fault) -> Remedy:
    build, library = facts.build, fault.suspects[0]
    if library is fault.needed_by:
        return Advice(say.REINSTALL_AS_SET(framework=build.name))
    if owner := facts.owner_of(library):
        return Upgrade(owner.ref)
    if build.ref.ecosystem is Ecosystem.CONDA:
        return Advice(say.NEWER_FROM_CONDA(library=library.name))
    if library.path.is_relative_to(build.site.path):
        return Advice(say.REMOVE_STRAY(file=library.path))
    if facts.inventory.host.windows:
        return Advice(say.REPLACE_DLL(file=library.path, user=fault.suspects[-1].name))
    return Advice(say.UPDATE_SYSTEM(library=library.name, framework=build.name))
