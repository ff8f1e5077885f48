"""Summarise the import tests, and report their results that are not errors."""

from collections.abc import Collection, Iterator
from pathlib import Path

from cudacanary.messages import Message, Sentence, listing, say, say_plural, verbatim
from cudacanary.model.finding import Finding, Kind
from cudacanary.model.imports import OWN_TEST, TEST_KEY, module_of
from cudacanary.model.report import Outcome, Probe
from cudacanary.probes.imports.results import Results
from cudacanary.probes.imports.scope import Scope


def outcome_of(scope: Scope, results: Results) -> Probe:
    if failed := len(scope.errors_in(results)):
        return Probe(Outcome.FAILED, say_plural("1 fails", "{count} fail", failed))
    # A scan tests only what a change can affect, so the wording must not suggest a total.
    count = len(results.worked - {TEST_KEY})
    detail = say("{count} tested, all work", count=count)
    if TEST_KEY in results.worked:
        detail = say("{count} tested, all work, and your test passes", count=count)
    untested = (*results.unchecked, *results.left_out)
    has_gaps = any(map(scope.counts, untested)) or any(key in results.failed for key in scope.record.accepted)
    return Probe(Outcome.SKIPPED if has_gaps else Outcome.PASSED, detail)


def notes_on(scope: Scope, results: Results, reported: Collection[str]) -> Iterator[Finding]:
    """Yield the notes. `reported` names packages with an error or a warning, which a note must not contradict."""
    if unchecked := [key for key in results.unchecked if scope.counts(key)]:
        first, *others = map(_named, unchecked)
        what = say("{first} (and {count} more)", first=first, count=len(others)) if others else first
        yield Finding.note(Kind.CHECK_FAILED, say("Could not check {what}", what=what), results.unchecked[unchecked[0]])
    harmless_gaps = {key: why for key, why in results.unchecked.items() if key not in unchecked}
    if untested := {key: why for key, why in (results.left_out | harmless_gaps).items() if key in scope.imports}:
        reasons = (say("{what}: {error}", what=_named(key), error=why) for key, why in untested.items())
        message = say_plural(
            "The import of {names} could not be tested",
            "The imports of {names} could not be tested",
            len(untested),
            names=listing(map(_named, untested)),
        )
        yield Finding.note(Kind.IMPORT_SKIPPED, message, *reasons)
    if old := scope.of_old_scripts(results):
        files = list(dict.fromkeys(Path(scope.imports[key].file or "").name for key in old))
        message = say_plural(
            "{files} has an import that fails, but is older than {newer} and is not known to have worked",
            "{files} have imports that fail, but are older than {newer} and are not known to have worked",
            len(files),
            files=listing(files, 2),
            newer=next(iter(old.values())).name,
        )
        yield Finding.note(Kind.IMPORT_FAILED, message, *_errors(old, results))
    for module, keys in scope.few_failing_names(results).items():
        message = say_plural(
            "{names} of {module} no longer imports, and nothing here uses it",
            "{names} of {module} no longer import, and nothing here uses them",
            len(keys),
            names=listing((key.partition(":")[2] for key in keys), 2),
            module=module,
        )
        yield Finding.note(Kind.IMPORT_FAILED, message, results.failed[keys[0]].message)
    failing = (key for key in scope.imports if key in results.failed and not scope.counts(key))
    failing = (
        key for key in failing if getattr(scope.inventory.modules.provider(module_of(key)), "name", "") not in reported
    )
    if harmless := [key for key in failing if not results.fails_in(key, scope.frameworks)]:
        message = say_plural(
            "{names} cannot be imported, but your project does not use it",
            "{names} cannot be imported, but your project does not use them",
            len(harmless),
            names=listing(map(_named, harmless)),
        )
        yield Finding.note(Kind.IMPORT_FAILED, message, *_errors(harmless, results))
    if unread := scope.inventory.project.sources.unread:
        message = say_plural(
            "1 file or folder of the project was not searched for imports",
            "{count} files or folders of the project were not searched for imports",
            len(unread),
        )
        detail = Sentence(
            "These are over a limit, online only, or not readable as Python: {files}. You can list their imports "
            "under `imports` in the settings."
        )
        yield Finding.note(Kind.PROJECT_UNREAD, message, detail(files=listing(unread)))


def _errors(keys: Collection[str], results: Results) -> list[Message]:
    return [say("{what}: {error}", what=_named(key), error=results.failed[key].message) for key in keys]


def _named(key: str) -> Message:
    return OWN_TEST if key == TEST_KEY else verbatim(key.replace(":", "."))
