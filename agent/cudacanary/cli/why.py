"""`cudacanary why`."""

import contextlib
import os
import sys
from collections.abc import Sequence

from rich.cells import set_cell_size

from cudacanary.binaries.errors import BadBinary
from cudacanary.checks.packages.interpreter import check_interpreter
from cudacanary.cli.terminal_dialog import terminal_context
from cudacanary.errors import CanaryError
from cudacanary.frameworks.registry import find_builds
from cudacanary.frameworks.replay import Replayer
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.cuda_folders import CudaFolders
from cudacanary.loaders.trace import Attempt, Library, Lookup, Trace
from cudacanary.presentation.language import translated_for
from cudacanary.presentation.terminal import Terminal
from cudacanary.sentences import commands as say
from cudacanary.sentences import common
from cudacanary.sentences.lists import listing, separated
from cudacanary.sentences.message import Message


def why(word: str, library: str) -> int:
    context = terminal_context()
    inventory = context.inventory(context.named(word))
    environment, builds = inventory.environment, find_builds(inventory)
    if not builds:
        raise CanaryError(say.NOTHING_NEEDS_IT(name=environment.name, library=library))
    if no_python := check_interpreter(inventory):
        raise CanaryError(say.CHECK_HAS_THE_FIX(title=no_python.message))

    terminal, shown, faulty = Terminal(), 0, False
    for build in builds:
        with contextlib.closing(Replayer(inventory)) as replayer:
            try:
                trace = replayer.replay(build, inventory.variables)
            except BadBinary as error:
                raise CanaryError(error.about(environment.python)) from error
        names = list(dict.fromkeys(lookup.name for lookup in trace.lookups))
        exact = [name for name in names if name.lower() == library.lower()]
        for name in exact or [name for name in names if library.lower() in name.lower()]:
            if shown:
                terminal.line()
            shown += 1
            faulty |= _explain(terminal, name, build.name, trace, inventory)
    if not shown:
        raise CanaryError(say.NO_SUCH_LIBRARY(builds=listing(builds), library=library))
    return int(faulty)


def _explain(terminal: Terminal, name: str, framework: str, trace: Trace, inventory: Inventory) -> bool:
    """Print the search for one library. Returns whether that library is at fault."""
    lookups = [lookup for lookup in trace.lookups if lookup.name == name]
    # An earlier search may belong to a load that failed and was undone.
    search = next((lookup for lookup in reversed(lookups) if lookup.attempts), lookups[-1])
    winner = search.library
    terminal.line((name, "bold"))
    users = [lookup.needed_by.name if lookup.needed_by else say.ITSELF(framework=framework) for lookup in lookups]
    _row(terminal, say.NEEDED_BY(), [listing(users, 6)])
    _row(terminal, say.LOADS(), [_describe(winner, inventory) if winner else say.NOTHING()])
    _row(terminal, say.TRIED(), [_outcome(attempt) for attempt in search.attempts])
    _row(terminal, say.UNUSED(), _other_copies(search, inventory))
    faults = [f for f in trace.faults if f.name == name or any(suspect.name == name for suspect in f.suspects)]
    _row(terminal, say.FAULT(), [fault.evidence for fault in faults], "red")
    return any(fault.certain for fault in faults)


def _describe(library: Library, inventory: Inventory) -> Message:
    owner = inventory.packages.owner(library.path)
    facts = [say.VERSION(version=library.version)] if library.version else []
    facts.append(say.FROM(owner=owner) if owner else say.IN_NO_PACKAGE())
    if rivals := [record.package for record in inventory.packages.claims(library.path) if record.package is not owner]:
        facts.append(say.ALSO_CLAIMED(packages=listing(rivals)))
    return say.WITH_FACTS(thing=library.path, facts=separated(facts))


def _outcome(attempt: Attempt) -> Message:
    outcome = attempt.refusal(say.IT()) if attempt.refusal else say.FOUND()
    return common.LABELLED(label=say.WITH_FACTS(thing=attempt.path.parent, facts=attempt.place.rule), text=outcome)


def _other_copies(search: Lookup, inventory: Inventory) -> list[str]:
    folders = [record.path.parent for record in inventory.packages.named(search.name)] + inventory.toolkits
    folders += inventory.host.folders(inventory.variables, inventory.host.library_path)
    if inventory.host.windows:
        folders += CudaFolders(inventory).all
    tried = {os.path.realpath(attempt.path) for attempt in search.attempts}
    copies = dict.fromkeys(os.path.realpath(folder / search.name) for folder in folders)
    return [copy for copy in copies if copy not in tried and os.path.isfile(copy)]


def _row(terminal: Terminal, label: Message, values: Sequence[str | Message], style: str = "") -> None:
    word = translated_for(sys.stdout, label)
    for number, value in enumerate(values):
        terminal.line((set_cell_size("" if number else word, 11), "dim"), (value, style), indent=2, whole=True)
