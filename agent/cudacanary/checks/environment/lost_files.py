"""An install took away code that another package's RECORD lists."""

from collections.abc import Iterator

from cudacanary.checks.explanation import Explanation, Remaining
from cudacanary.checks.facts import EnvironmentFacts
from cudacanary.inventory.packages import BINARY_NAME
from cudacanary.model.finding import Finding, Severity
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import Reinstall
from cudacanary.sentences import packages as say


def check(facts: EnvironmentFacts, remaining: Remaining) -> Iterator[Explanation]:
    if not facts.changed:
        return
    for wheel in facts.packages.wheels.values():
        if wheel.name in remaining.accused or facts.packages.manager_of(wheel) is not wheel:
            continue
        # One that did not change loses files only as a twin's go, and then its modules' first files go too.
        if wheel.name not in facts.changed and not wheel.lacks_a_module:
            continue
        if not (lost := wheel.lost_code()):
            continue
        file = lost[0].relative_to(wheel.site.path)
        message = say.FILES_LOST(len(lost), count=len(lost), package=wheel, file=file)
        is_crippled = wheel.lacks_a_module or any(BINARY_NAME.search(path.name) for path in lost)
        yield Explanation(
            Finding(
                Kind.FILES_LOST,
                Severity.ERROR if is_crippled else Severity.WARNING,
                message,
                (wheel.ref,),
                Reinstall(wheel.ref),
                (say.SHARED_WITH_ANOTHER(),),
                victims=(wheel.name,),
            )
        )
