"""What the import tests have to say besides their errors."""

from collections.abc import Iterator
from pathlib import Path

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
    untested = (*results.unchecked, *results.left_out)
    has_gaps = any(map(scope.counts, untested)) or any(key in results.failed for key in scope.record.accepted)
    return Probe(Outcome.SKIPPED if has_gaps else Outcome.PASSED, detail)


def notes_on(scope: Scope, results: Results) -> Iterator[Finding]:
    if unchecked := [key for key in results.unchecked if scope.counts(key)]:
        first, *others = map(_named, unchecked)
        what = common.AND_MORE(first=first, count=len(others)) if others else first
        yield Finding.note(Kind.CHECK_FAILED, say.NOT_CHECKED(what=what), results.unchecked[unchecked[0]])
    harmless_gaps = {key: why for key, why in results.unchecked.items() if key not in unchecked}
    if untested := {key: why for key, why in (results.left_out | harmless_gaps).items() if key in scope.imports}:
        reasons = (say.FAILS_WITH(what=_named(key), error=why) for key, why in untested.items())
        yield Finding.note(
            Kind.IMPORT_SKIPPED, say.NOT_TESTED(len(untested), names=listing(map(_named, untested))), *reasons
        )
    if old := scope.of_old_scripts(results):
        files = list(dict.fromkeys(Path(scope.imports[key].file or "").name for key in old))
        message = say.OLD_SCRIPTS(len(files), files=listing(files, 2), newer=next(iter(old.values())).name)
        errors = (say.FAILS_WITH(what=_named(key), error=results.failed[key].message) for key in old)
        yield Finding.note(Kind.IMPORT_FAILED, message, *errors)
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
