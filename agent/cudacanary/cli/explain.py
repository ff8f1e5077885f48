"""`cudacanary explain`."""

import contextlib
import sys
from pathlib import Path

from msgspec.structs import replace

from cudacanary.cli import complain
from cudacanary.cli.error_input import WINDOW, read_input
from cudacanary.cli.terminal_dialog import TerminalDialog, terminal_context
from cudacanary.diagnosis.pipeline import diagnose
from cudacanary.diagnosis.result import Diagnosis
from cudacanary.discovery.known import KnownEnvironment
from cudacanary.errors import CanaryError
from cudacanary.explaining.answer import Answer
from cudacanary.explaining.matching import Matcher
from cudacanary.explaining.whereabouts import Finder, Place
from cudacanary.inventory.environment.locate import environment_at
from cudacanary.model.baselines import Baselines
from cudacanary.model.report import Report, Source, Status
from cudacanary.presentation.explanation_json import answer_to_json
from cudacanary.presentation.explanation_text import print_answer
from cudacanary.sentences import explain as say
from cudacanary.text import megabytes
from cudacanary.tracebacks.reading import PastedError, read_error
from cudacanary.workflows.context import Context
from cudacanary.workflows.diagnosing import diagnose_one


def explain(file: Path | None, word: str | None, *, as_json: bool, probe: bool) -> int:
    context = terminal_context()
    named = context.resolve(word) if word else None  # before the user is asked to paste
    error = _error_in(file)
    known = {each.id: each for each in context.known()} if error.sites and not named else {}
    finder = Finder(error, context.host, context.variables)
    where = finder.named(named) if named else finder.find(filter(None, (environment_at(Path(id)) for id in known)))
    answer, not_probed_because = Answer(error, where, Report(Status.UNVERIFIED)), None
    if (environment := where.environment) and where.place is not Place.LOOK_ALIKE:
        # A path in a text is no more the user's word than a folder that a search comes across.
        entry = known.get(environment.id) or KnownEnvironment.of(
            environment, Source.COMMAND_LINE if named else Source.PROJECT
        )
        policy = entry.policy(context.settings) if probe else entry.policy(context.settings).without_probes()
        if named or entry.id in known or _has_history(context, entry):
            diagnosis = diagnose_one(context, entry, probe=probe)
        else:  # only the text has led to it, and a record would make it known
            diagnosis = diagnose(environment, context.variables, context.host, Baselines(), policy)
        answer, not_probed_because = _with_diagnosis(context, answer, entry, diagnosis), policy.no_probe_because
    if as_json:
        print(answer_to_json(answer))
    else:
        print_answer(answer, not_probed_because)
    return int(answer.report.status is Status.BROKEN if answer.report.environments else answer.is_about_the_stack)


def _has_history(context: Context, entry: KnownEnvironment) -> bool:
    with contextlib.suppress(CanaryError):
        return context.folders.history.exists() and entry.id in context.history.environments()
    return False


def _with_diagnosis(context: Context, answer: Answer, entry: KnownEnvironment, diagnosis: Diagnosis) -> Answer:
    report = diagnosis.report
    cause = Matcher(answer.error, context.inventory(entry).modules).best_of(report.findings)
    findings = tuple(sorted(report.findings, key=lambda finding: finding is not cause))
    report = replace(report, findings=findings, source=entry.source, needs_adding=entry.needs_adding(context.settings))
    return replace(answer, report=Report(report.status, diagnosis.machine, (report,)), finding=cause)


def _error_in(file: Path | None) -> PastedError:
    """Raises CanaryError."""
    if str(file or "-") == "-" and TerminalDialog().can_ask:
        complain(say.PASTE_IT_ON_WINDOWS() if sys.platform == "win32" else say.PASTE_IT())
    excerpt = read_input(file)
    if not excerpt.is_whole:
        complain(say.ONLY_THE_END(size=megabytes(WINDOW)))
    if error := read_error(excerpt.end) or (read_error(excerpt.earlier) if excerpt.earlier else None):
        return error
    raise CanaryError(say.NO_ERROR())
