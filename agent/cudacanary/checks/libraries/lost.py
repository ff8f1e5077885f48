"""A package that the framework uses without requiring it, as CuPy does NVRTC's, has lost a library."""

from collections import defaultdict
from collections.abc import Iterator

from cudacanary.checks.explanation import Explanation, Remaining
from cudacanary.checks.facts import Facts
from cudacanary.checks.libraries.altered import deleted_from
from cudacanary.loaders.trace import FaultKind


def check(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    lost = defaultdict(list)
    for fault in remaining.of_kind(FaultKind.MISSING):
        before = facts.last_good.libraries.get(fault.name)
        for record in facts.packages.named(fault.name):
            if not record.exists and (not before or before.owner == record.package.name):
                lost[record.package].append((record, fault))
    for package, pairs in lost.items():
        if package.name not in remaining.dealt_with:
            records, faults = [record for record, _ in pairs], [fault for _, fault in pairs]
            yield Explanation(deleted_from(package, records, faults), faults, [package.name])
