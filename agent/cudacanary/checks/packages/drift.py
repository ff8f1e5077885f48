"""Two packages of the stack do not work together, although their metadata may allow it."""

from collections.abc import Iterator

from msgspec.structs import replace

from cudacanary.checks.explanation import Explanation, Remaining, from_faults
from cudacanary.checks.facts import Facts
from cudacanary.frameworks.pairings import Breach, shows_in
from cudacanary.inventory.packages.installed import Dependency
from cudacanary.model.culprits import PackageRef
from cudacanary.model.finding import Severity
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import Confine, FirstOf, Remedy, Restore, RestoreFramework, Satisfy
from cudacanary.sentences import packages as say


def check(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    for breach in facts.breaches:
        if not remaining.dealt_with & {breach.pairing.needs, breach.pairing.package.name}:
            explanation = _explain(facts, breach, remaining)
            remaining = remaining.after(explanation)
            yield explanation


def _explain(facts: Facts, breach: Breach, remaining: Remaining) -> Explanation:
    pairing, installed = breach.pairing, breach.installed
    package, why = pairing.package, pairing.why(package=pairing.package)
    message = (
        say.BUT_INSTALLED(why=why, installed=installed)
        if installed
        else say.BUT_NOT_INSTALLED(why=why, name=pairing.needs)
    )
    culprits = [installed.ref if installed else PackageRef(pairing.needs), package.ref]
    remedy: Remedy = Satisfy((Dependency(breach.requirement, installed or package, installed).wanted,))
    if facts.has_moved(package) and not (installed and facts.has_moved(installed)):
        culprits.reverse()
        remedy = Restore((package.ref,))
        if package in facts.build.packages:
            remedy = FirstOf((RestoreFramework(), remedy))
    elif installed and not pairing.required:
        remedy = FirstOf((Confine(installed.ref, pairing.allowed), remedy))
    faults = [fault for fault in remaining.faults if pairing.required or shows_in(pairing, fault)]
    finding = from_faults(
        Kind.DEPENDENCY_DRIFT,
        message,
        faults,
        culprits,
        remedy,
        say.IT_NEEDS(name=pairing.needs, versions=pairing.allowed),
    )
    parts = [part.name for part in facts.build.parts] if pairing.required else []
    # An import can succeed all the same, so a passing probe disproves nothing.
    return Explanation(replace(finding, severity=Severity.ERROR, step=None), faults, [pairing.needs, *parts])
