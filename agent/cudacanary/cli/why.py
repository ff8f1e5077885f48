"""`cudacanary why`."""

import contextlib
import os
from collections.abc import Sequence

from cudacanary.binaries.errors import BadBinary
from cudacanary.checks.interpreter import check_interpreter
from cudacanary.cli.context import Context
from cudacanary.diagnosis.file_checks import find_builds
from cudacanary.discovery.known import COMMAND_LINE, KnownEnvironment
from cudacanary.errors import CanaryError
from cudacanary.frameworks.replay import Replayer
from cudacanary.inventory.inventory import Inventory, take_inventory
from cudacanary.inventory.nvidia.cuda_folders import CudaFolders
from cudacanary.loaders.trace import Library, Lookup, Trace
from cudacanary.presentation.terminal import Terminal
from cudacanary.text import listing


def why(word: str, library: str) -> int:
    context = Context()
    environment = context.resolve(word)
    own = KnownEnvironment.of(environment, COMMAND_LINE).policy(context.settings).variables
    inventory = take_inventory(environment, context.variables, context.host, run_scripts=False, own=own)
    builds = [build for build, *_ in find_builds(inventory)]
    if not builds:
        raise CanaryError(f"{environment.name} has no GPU framework, so nothing in it needs {library}")
    if no_python := check_interpreter(inventory):
        raise CanaryError(f"{no_python.title}; `cudacanary check` has the fix")

    terminal, shown, faulty = Terminal(), 0, False
    for build in builds:
        with contextlib.closing(Replayer(inventory)) as replayer:
            try:
                trace = replayer.replay(build, inventory.variables)
            except BadBinary as error:
                raise CanaryError(f"{environment.python} {error}") from error
        names = list(dict.fromkeys(lookup.name for lookup in trace.lookups))
        exact = [name for name in names if name.lower() == library.lower()]
        for name in exact or [name for name in names if library.lower() in name.lower()]:
            if shown:
                terminal.line()
            shown += 1
            faulty |= _explain(terminal, name, build.name, trace, inventory)
    if not shown:
        raise CanaryError(f"{listing(str(build) for build in builds)} loads no library called {library}")
    return int(faulty)


def _explain(terminal: Terminal, name: str, framework: str, trace: Trace, inventory: Inventory) -> bool:
    """Returns whether the library is at fault."""
    lookups = [lookup for lookup in trace.lookups if lookup.name == name]
    # An earlier search may belong to a load that failed and was undone.
    search = next((lookup for lookup in reversed(lookups) if lookup.attempts), lookups[-1])
    winner = search.library
    terminal.line((name, "bold"))
    users = [lookup.needed_by.name if lookup.needed_by else f"{framework} itself" for lookup in lookups]
    _row(terminal, "needed by", [listing(users, 6)])
    _row(terminal, "loads", [_describe(winner, inventory) if winner else "nothing"])
    _row(terminal, "tried", _attempts(search))
    _row(terminal, "unused", _other_copies(search, inventory))
    faults = [f for f in trace.faults if f.name == name or any(suspect.name == name for suspect in f.suspects)]
    _row(terminal, "problem", [fault.evidence for fault in faults], "red")
    return any(fault.certain for fault in faults)


def _describe(library: Library, inventory: Inventory) -> str:
    owner = inventory.packages.owner(library.path)
    rivals = [str(r.package) for r in inventory.packages.claims(library.path) if r.package is not owner]
    facts = [f"version {library.version}" if library.version else "", f"from {owner}" if owner else "in no package"]
    facts.append(f"also claimed by {listing(rivals)}" if rivals else "")
    return f"{library.path} ({', '.join(filter(None, facts))})"


def _attempts(search: Lookup) -> list[str]:
    return [f"{a.path.parent} ({a.place.rule}): {f'it {a.refusal}' if a.refusal else 'found'}" for a in search.attempts]


def _other_copies(search: Lookup, inventory: Inventory) -> list[str]:
    folders = [record.path.parent for record in inventory.packages.named(search.name)] + inventory.toolkits
    folders += inventory.host.folders(inventory.variables, inventory.host.library_path)
    folders += CudaFolders(inventory).all if inventory.host.windows else []
    tried = {os.path.realpath(attempt.path) for attempt in search.attempts}
    copies = dict.fromkeys(os.path.realpath(folder / search.name) for folder in folders)
    return [copy for copy in copies if copy not in tried and os.path.isfile(copy)]


def _row(terminal: Terminal, label: str, values: Sequence[str], style: str = "") -> None:
    for number, value in enumerate(values):
        terminal.line((f"{'' if number else label:<11}", "dim"), (value, style), indent=2, whole=True)
