"""A change has left a package without what it requires. Many such packages work, so this is only a suspicion."""

from collections import defaultdict
from collections.abc import Iterator

from cudacanary.checks.explanation import Explanation, Remaining
from cudacanary.checks.facts import EnvironmentFacts
from cudacanary.inventory.packages import Package
from cudacanary.inventory.packages.installed import Dependency
from cudacanary.inventory.packages.versions import Requirement
from cudacanary.model.culprits import PackageRef
from cudacanary.model.finding import Finding, Severity
from cudacanary.model.kinds import Kind
from cudacanary.sentences import common
from cudacanary.sentences import packages as say


def check(facts: EnvironmentFacts, remaining: Remaining) -> Iterator[Explanation]:
    by_culprit = defaultdict(list)
    for user in facts.packages.all if facts.changed else ():
        if not facts.was_there(user) or user.name in facts.stack or user.name in remaining.accused:
            continue
        for need in facts.packages.requirements(user):
            installed = facts.packages.installed(need.name, user.ecosystem)
            is_met = installed and need.allows(installed.version)
            if not is_met and need.name not in remaining.accused and (culprit := _culprit(facts, user, need)):
                by_culprit[culprit].append((user, Dependency(need, user, installed)))
    for culprit, unmet in by_culprit.items():
        first, *others = (dependency.complaint(user) for user, dependency in unmet)
        yield Explanation(
            Finding(
                Kind.REQUIREMENT_BROKEN,
                Severity.WARNING,
                common.AND_MORE(first=first, count=len(others)) if others else first,
                (culprit,),
                facts.put_back(culprit),
                (*(common.ALSO(title=other) for other in others), say.MAY_WORK_ANYWAY()),
                victims=tuple(dict.fromkeys(user.name for user, _ in unmet)),
            )
        )


def _culprit(facts: EnvironmentFacts, user: Package, need: Requirement) -> PackageRef | None:
    """The one of the two whose change made the difference, or None where the requirement was not met before either."""
    before = facts.last_quiet and facts.last_quiet.version_of(PackageRef(need.name, None, user.ecosystem))
    return facts.changed.get(need.name if before and need.allows(before) else user.name)
