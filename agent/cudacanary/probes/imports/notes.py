"""What the import tests have to say besides their errors."""

from collections.abc import Iterator

from cudacanary.model.finding import Finding
from cudacanary.model.imports import TEST_KEY
from cudacanary.model.kinds import Kind
from cudacanary.model.report import Outcome, Probe
from cudacanary.probes.imports.results import Results
from cudacanary.probes.imports.scope import Scope
from cudacanary.sentences import common
from cudacanary.sentences import imports as say
from cudacanary.sentences.lists import listing
from cudacanary.sentences.message import Message, verbatim


def outcome_of(scope: Scope, results: Results) -> Probe:
    if failed := len(scope.errors_in(results)):
        return Probe(Outcome.FAILED, say.SOME_FAIL(failed, count=failed))
    count = len(results.worked - {TEST_KEY})
    detail = say.WORK_WITH_TEST(count, count=count) if TEST_KEY in results.worked else say.WORK(count, count=count)
    has_gaps = any(map(scope.counts, results.unchecked)) or any(key in results.failed for key in scope.record.accepted)
    return Probe(Outcome.SKIPPED if has_gaps else Outcome.PASSED, detail)


def notes_on(scope: Scope, results: Results) -> Iterator[Finding]:
    if unchecked := [key for key in results.unchecked if scope.counts(key)]:
        first, *others = map(_named, unchecked)
        what = common.AND_MORE(first=first, count=len(others)) if others else first
        yield Finding.note(Kind.CHECK_FAILED, say.NOT_CHECKED(what=what), results.unchecked[unchecked[0]])
    for module, keys in scope.few_failing_names(results).items():
        message = say.FEW_NAMES(len(keys), names=listing((key.partition(":")[2] for key in keys), 2), module=module)
        yield Finding.note(Kind.IMPORT_FAILED, message, results.failed[keys[0]].message)
    failing = (key for key in scope.imports if key in results.failed and not scope.counts(key))
    if harmless := [key for key in failing if not results.fails_in(key, scope.frameworks)]:
        errors = (say.FAILS_WITH(what=_named(key), error=results.failed[key].message) for key in harmless)
        yield Finding.note(
            Kind.IMPORT_FAILED, say.NO_ALARM(len(harmless), names=listing(map(_named, harmless))), *errors
        )
    if unread := scope.inventory.project.sources.unread:
        message = say.PROJECT_UNREAD(len(unread), count=len(unread))
        yield Finding.note(Kind.PROJECT_UNREAD, message, say.UNREAD_FILES(files=listing(unread)))


def _named(key: str) -> Message:
    return say.THE_TEST() if key == TEST_KEY else verbatim(key.replace(":", "."))
