"""`cudacanary why`."""

import contextlib
import os
from collections.abc import Sequence

import click
from rich.cells import set_cell_size

from cudacanary.binaries.errors import BadBinary
from cudacanary.checks.environment import check_interpreter
from cudacanary.cli.group import subcommand
from cudacanary.cli.terminal_dialog import command_context
from cudacanary.errors import CanaryError
from cudacanary.frameworks.builds import find_builds
from cudacanary.frameworks.replay import Replayer
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.cuda_folders import CudaFolders
from cudacanary.loaders.trace import Attempt, Library, Lookup, Trace
from cudacanary.messages import Message, listing, say, separated
from cudacanary.presentation.language import translated
from cudacanary.presentation.terminal import Terminal


@subcommand(
    say("Show who needs a library and which copy of it loads."),
    say("LIBRARY is a file name or part of one, such as libcudnn.so.9 or nccl."),
)
@click.argument("env", metavar="ENV")
@click.argument("library")
def why(env: str, library: str) -> int:
    context = command_context()
    inventory = context.inventory(context.named(env))
    environment, builds = inventory.environment, find_builds(inventory)
    if not builds:
        name = environment.name
        raise CanaryError(
            say("{name} has no GPU framework, so nothing in it needs {library}", name=name, library=library)
        )
    if no_python := check_interpreter(inventory):
        raise CanaryError(say("{title}; `cudacanary check` has the fix", title=no_python.message))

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
        raise CanaryError(say("{builds} loads no library called {library}", builds=listing(builds), library=library))
    return int(faulty)


def _explain(terminal: Terminal, name: str, framework: str, trace: Trace, inventory: Inventory) -> bool:
    """Print how the loader searched for one library. Return whether that library is at fault."""
    lookups = [lookup for lookup in trace.lookups if lookup.name == name]
    # An earlier search may belong to a load that failed and was undone.
    search = next((lookup for lookup in reversed(lookups) if lookup.attempts), lookups[-1])
    winner = search.library
    terminal.line((name, "bold"))
    itself = say("{framework} itself", framework=framework)
    users = [lookup.needed_by.name if lookup.needed_by else itself for lookup in lookups]
    _print_row(terminal, say("needed by"), [listing(users, 6)])
    _print_row(terminal, say("loads"), [_describe(winner, inventory) if winner else say("nothing")])
    _print_row(terminal, say("tried"), [_outcome(attempt) for attempt in search.attempts])
    _print_row(terminal, say("unused"), _other_copies(search, inventory))
    faults = [f for f in trace.faults if f.name == name or any(suspect.name == name for suspect in f.suspects)]
    _print_row(terminal, say("problem"), [fault.evidence for fault in faults], "red")
    return any(fault.certain for fault in faults)


def _describe(library: Library, inventory: Inventory) -> Message:
    owner = inventory.packages.owner(library.path)
    facts = [say("version {version}", version=library.version)] if library.version else []
    facts.append(say("from {owner}", owner=owner) if owner else say("in no package"))
    if rivals := [record.package for record in inventory.packages.claims(library.path) if record.package is not owner]:
        facts.append(say("also claimed by {packages}", packages=listing(rivals)))
    return say("{thing} ({facts})", thing=library.path, facts=separated(facts))


def _outcome(attempt: Attempt) -> Message:
    outcome = attempt.refusal(say("it")) if attempt.refusal else say("found")
    label = say("{thing} ({facts})", thing=attempt.path.parent, facts=attempt.place.rule)
    return say("{label}: {text}", label=label, text=outcome)


def _other_copies(search: Lookup, inventory: Inventory) -> list[str]:
    folders = [record.path.parent for record in inventory.packages.named(search.name)] + inventory.toolkits
    folders += inventory.host.folders(inventory.variables, inventory.host.library_path)
    if inventory.host.windows:
        folders += CudaFolders(inventory).all
    tried = {os.path.realpath(attempt.path) for attempt in search.attempts}
    copies = dict.fromkeys(os.path.realpath(folder / search.name) for folder in folders)
    return [copy for copy in copies if copy not in tried and os.path.isfile(copy)]


def _print_row(terminal: Terminal, label: Message, values: Sequence[str | Message], style: str = "") -> None:
    word = translated(label)
    for number, value in enumerate(values):
        terminal.line((set_cell_size("" if number else word, 11), "dim"), (value, style), indent=2, whole=True)
