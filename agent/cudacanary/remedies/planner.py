"""From a finding's remedy to its fix."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from cudacanary.checks.facts import Facts
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.packages.installed import InstalledPackages
from cudacanary.model import remedies
from cudacanary.model.fix import Action, Fix, Pin, Verb
from cudacanary.model.remedies import Remedy
from cudacanary.remedies import frameworks, machine, packages
from cudacanary.remedies.plan import Plan
from cudacanary.remedies.put_back import put_back
from cudacanary.sentences import remedies as say
from cudacanary.sentences.lists import paragraph
from cudacanary.sentences.message import Message


def fix_for(remedy: Remedy, inventory: Inventory, facts: Facts | None) -> Fix | None:
    """The fix for a remedy, or None where it does not apply. `facts` are of the finding's framework, if it has one."""

    def fixes(parts: Iterable[Remedy]) -> Iterator[Fix]:
        return filter(None, (fix_for(part, inventory, facts) for part in parts))

    match remedy:
        case remedies.FirstOf(options):
            return next(fixes(options), None)
        case remedies.Either(first, second):
            return _joined(list(fixes([first, second])), lambda one, other: say.OR(one=one, other=other))
        case remedies.InOrder(steps):
            return _joined(list(fixes(steps)), lambda *both: paragraph(both))
        case remedies.Advice(message):
            return Fix(message)
        case remedies.RemoveFromVariable(variable, entries):
            return machine.remove_from_variable(inventory, variable, entries)
        case remedies.AddToPath(folder, ahead_of):
            return machine.add_to_path(inventory, Path(folder), ahead_of)
        case remedies.BuildKernelModule(release):
            return machine.build_kernel_module(inventory, release)
        case remedies.ReconnectPython():
            return machine.reconnect_python(inventory)
        case remedies.PutBack(culprits, state):
            return put_back(culprits, state, inventory).as_fix(inventory)
    plan = _plan_for_packages(remedy, facts) if facts else _plan_without_framework(remedy, inventory.packages)
    return plan.as_fix(inventory) if plan else None


def _plan_without_framework(remedy: Remedy, installed: InstalledPackages) -> Plan | None:
    match remedy:
        case remedies.Reinstall(package):
            return packages.reinstall_as_it_is(installed.find(package), installed)
        case remedies.Satisfy(wanted):
            return packages.satisfy_everyone(wanted, installed)
    return None


def _plan_for_packages(remedy: Remedy, facts: Facts) -> Plan | None:
    find = facts.packages.find
    match remedy:
        case remedies.Reinstall(package):
            return packages.reinstall(facts, find(package))
        case remedies.Uninstall(package, message):
            return Plan(message, lambda: [Action(Verb.REMOVE, (Pin(package.name),), package)])
        case remedies.Upgrade(package, at_least):
            return packages.upgrade(package, at_least)
        case remedies.ReclaimFiles(rightful, intruder):
            return packages.reclaim_files(facts, find(rightful), find(intruder))
        case remedies.Satisfy(wanted):
            return packages.satisfy(facts, wanted)
        case remedies.Confine(package, versions):
            return packages.confine(facts, package, versions)
        case remedies.InstallCudaExtras():
            return packages.install_cuda_extras(facts)
        case remedies.InstallFromCondaForge(libraries):
            return packages.install_from_conda_forge(facts, libraries)
        case remedies.Restore(moved):
            return frameworks.restore(facts, moved)
        case remedies.RestoreFramework():
            return frameworks.restore_framework(facts)
        case remedies.MatchAddOn(package):
            return frameworks.match_add_on(facts, find(package))
        case remedies.SwitchRelease(release, message):
            return frameworks.switch(facts, release, message)
        case remedies.BuildForThisGpu():
            return frameworks.build_for_this_gpu(facts)
        case remedies.BuildForThisCuda():
            return frameworks.build_for_this_cuda(facts)
    raise TypeError(f"no plan for {remedy!r}")


def _joined(fixes: Sequence[Fix], join: Callable[[Message, Message], Message]) -> Fix | None:
    if not fixes:
        return None
    summary = functools.reduce(join, (fix.summary for fix in fixes))
    return Fix(summary, tuple(command for fix in fixes for command in fix.commands))
