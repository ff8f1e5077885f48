"""The user may not read site-packages, or a framework's folder in it, so the framework cannot be seen."""

from collections.abc import Iterator
from pathlib import Path

from cudacanary.checks.explanation import Explanation, Remaining
from cudacanary.checks.facts import EnvironmentFacts
from cudacanary.frameworks import FRAMEWORKS
from cudacanary.model.culprits import FileRef
from cudacanary.model.finding import Finding, Severity
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import Advice
from cudacanary.sentences import libraries as say
from cudacanary.system.disk import denied_at


def check(facts: EnvironmentFacts, remaining: Remaining) -> Iterator[Explanation]:
    unseen = [name for name in FRAMEWORKS if all(build.name != name for build in facts.builds)]
    sites = (site.path for site in facts.inventory.sites if site.origin == "environment")
    if barrier := next(filter(None, (denied_at(site / name) for site in sites for name in unseen)), None):
        facts.inventory.disk.note(barrier)
        yield closed(barrier)


def closed(barrier: Path) -> Explanation:
    message, advice = say.UNREADABLE(name=barrier.name), Advice(say.MAKE_READABLE(path=barrier))
    finding = Finding(Kind.FILE_UNREADABLE, Severity.ERROR, message, (FileRef(str(barrier)),), advice)
    return Explanation(finding, is_final=True)
