"""The framework's own package lacks files, or was built for another Python."""

from collections.abc import Iterator

from cudacanary.checks.environment.closed_folders import closed
from cudacanary.checks.explanation import Explanation, Remaining
from cudacanary.checks.facts import Facts
from cudacanary.model.finding import Finding, Severity, Step
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import Advice, Reinstall, Remedy
from cudacanary.sentences import packages as say
from cudacanary.sentences.lists import listing
from cudacanary.system.disk import denied_at


def check(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    build, wrong = facts.build, facts.build.wrong_python
    remedy: Remedy = Reinstall(build.ref) if build.package else Advice(say.REINSTALL(framework=build.name))
    needed = (build.folder, *(build.site.path / name for name in build.lost_files))
    if barrier := next(filter(None, map(denied_at, needed)), None):
        facts.inventory.disk.note(barrier)
        yield closed(barrier)
        return
    if build.lost_files:
        kind, message = Kind.PACKAGE_INCOMPLETE, say.INCOMPLETE(build=build, files=listing(build.lost_files))
        detail = say.INTERRUPTED(folder=build.site.path)
    elif wrong:
        kind, message = (
            Kind.PYTHON_MISMATCH,
            say.OTHER_PYTHON(build=build, built_for=wrong.built_for, found=wrong.found),
        )
        detail = say.CANNOT_LOAD(python=facts.inventory.environment.python, file=wrong.path)
        offered = [release.version for release in build.recipe.releases(build, facts.inventory)]
        if wrong.other_processor or (offered and build.version not in offered):
            remedy = Advice(say.NEW_ENVIRONMENT(python=wrong.built_for, framework=build.name))
    else:
        return
    yield Explanation(
        Finding(kind, Severity.ERROR, message, (build.ref,), remedy, (detail,), step=Step.IMPORT), is_final=True
    )
