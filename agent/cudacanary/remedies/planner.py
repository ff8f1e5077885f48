"""Turn a finding's remedy into a fix."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from cudacanary.checks.facts import Facts
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.packages.installed import InstalledPackages
from cudacanary.messages import paragraph, say
from cudacanary.model import remedies
from cudacanary.model.fix import Action, Fix, Pin, Verb
from cudacanary.model.remedies import Remedy
from cudacanary.remedies import builds, frameworks, machine, packages
from cudacanary.remedies.going_back import plan_return
from cudacanary.remedies.plan import Plan


def fix_for(remedy: Remedy, inventory: Inventory, facts: Facts | None) -> Fix | None:
    """Return the fix for a remedy, or None if it does not apply. `facts` describe the finding's framework, if any."""

    def fixes(parts: Iterable[Remedy]) -> Iterator[Fix]:
        return filter(None, (fix_for(part, inventory, facts) for part in parts))

    match remedy:
        case remedies.FirstOf(options):
            return next(fixes(options), None)
        case remedies.Either(first, second):
            return _either(list(fixes([first, second])))
        case remedies.InOrder(steps):
            return _in_order(list(fixes(steps)))
        case remedies.Advice(message):
            return Fix(message)
        case remedies.RemoveFromVariable(variable, entries):
            return machine.remove_from_variable(inventory, variable, entries)
        case remedies.AddToPath(folders, ahead_of):
            return machine.add_to_path(inventory, folders, ahead_of)
        case remedies.SetVariable(variable, value):
            return machine.set_variable(inventory, variable, value)
        case remedies.Unpack(archive, folder):
            return machine.unpack(inventory, archive, folder)
        case remedies.InstallNvidiaWheels(libraries):
            return _nvidia_wheels(facts, libraries) if facts else None
        case remedies.BuildKernelModule(release):
            return machine.build_kernel_module(inventory, release)
        case remedies.ReconnectPython():
            return machine.reconnect_python(inventory)
        case remedies.PutBack(culprits, state):
            return plan_return(state, culprits, inventory).as_fix(inventory)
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
            return builds.build_for_this_gpu(facts)
        case remedies.WhyNoBuild(advice):
            return builds.why_no_build(facts, advice)
        case remedies.BuildForThisCuda():
            return frameworks.build_for_this_cuda(facts)
    raise TypeError(f"no plan for {remedy!r}")


def _nvidia_wheels(facts: Facts, libraries: Sequence[str]) -> Fix | None:
    if not (found := packages.install_nvidia_wheels(facts, libraries)):
        return None
    plan, folders = found
    install = plan.as_fix(facts.inventory)
    return _in_order([install, machine.add_to_path(facts.inventory, folders, None)]) if install.commands else None


def _either(fixes: Sequence[Fix]) -> Fix | None:
    """Combine alternative fixes. The summary names first the one that will be carried out."""
    if not fixes:
        return None
    first, *others = sorted(fixes, key=lambda fix: (not fix.stands_alone, not fix.can_be_carried_out))
    if first.stands_alone or not others:
        return first
    (second,) = others
    summary = say("{one} Or {other:lower}", one=first.summary, other=second.summary)
    return replace(first, summary=summary, otherwise=second if second.can_be_carried_out else first.otherwise)


def _in_order(fixes: Sequence[Fix]) -> Fix | None:
    if not fixes:
        return None
    return Fix(
        paragraph(fix.summary for fix in fixes),
        tuple(command for fix in fixes for command in fix.commands),
        tuple(change for fix in fixes for change in fix.variables),
        stands_alone=all(fix.stands_alone for fix in fixes),
        needs_kept_files=() if any(fix.commands for fix in fixes) else fixes[0].needs_kept_files,
        is_for_manager=fixes[0].is_for_manager,
    )
