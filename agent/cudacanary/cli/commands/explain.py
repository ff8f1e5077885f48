"""`cudacanary explain`."""

import contextlib
import sys
from pathlib import Path

import click
from msgspec.structs import replace

from cudacanary.cli.error_input import WINDOW, read_input
from cudacanary.cli.group import json_option, no_probe_option, option, subcommand
from cudacanary.cli.terminal_dialog import TerminalDialog, terminal_context
from cudacanary.diagnosis.pipeline import diagnose
from cudacanary.diagnosis.result import Diagnosis
from cudacanary.discovery.known import KnownEnvironment
from cudacanary.errors import CanaryError
from cudacanary.explaining.matching import Answer, Matcher
from cudacanary.explaining.whereabouts import Finder, Place
from cudacanary.inventory.environment.locate import environment_at
from cudacanary.messages import Sentence, say
from cudacanary.model.baselines import Baselines
from cudacanary.model.report import Report, Source, Status
from cudacanary.presentation.explanation import answer_to_json, print_answer
from cudacanary.presentation.terminal import complain
from cudacanary.text import megabytes
from cudacanary.tracebacks.reading import PastedError, read_error
from cudacanary.workflows.context import Context
from cudacanary.workflows.diagnosing import diagnose_one


@subcommand(
    say("Name the cause of an error that you already have."),
    say("It reads the error from FILE, or else from standard input."),
)
@click.argument("file", metavar="[FILE]", type=Path, required=False)
@option("--env", metavar="ENV", help=say("The environment in which it happened, if its paths do not say."))
@json_option
@no_probe_option
def explain(file: Path | None, env: str | None, *, as_json: bool, probe: bool) -> int:
    context = terminal_context()
    named = context.resolve(env) if env else None  # before the user is asked to paste
    error = _read_pasted_error(file)
    known = {each.id: each for each in context.known()} if error.sites and not named else {}
    finder = Finder(error, context.host, context.variables)
    where = finder.named(named) if named else finder.find(filter(None, (environment_at(Path(id)) for id in known)))
    answer, not_probed_because = Answer(error, where, Report(Status.UNVERIFIED)), None
    if (environment := where.environment) and where.place is not Place.LOOK_ALIKE:
        # Do not trust an environment just because the pasted error names its path.
        source = Source.COMMAND_LINE if named else Source.PROJECT
        entry = known.get(environment.id) or KnownEnvironment.of(environment, source)
        policy = entry.policy(context.settings) if probe else entry.policy(context.settings).without_probes()
        if named or entry.id in known or _has_history(context, entry):
            diagnosis = diagnose_one(context, entry, probe=probe)
        else:  # only the pasted text names it, and recording the check would make it a known environment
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


def _read_pasted_error(file: Path | None) -> PastedError:
    """Read and parse the error from the file or standard input. Raise CanaryError if there is none."""
    if str(file or "-") == "-" and TerminalDialog().can_ask:
        complain(
            say("Paste the error. Then press Enter, Ctrl+Z and Enter.")
            if sys.platform == "win32"
            else say("Paste the error. Then press Enter and Ctrl+D.")
        )
    excerpt = read_input(file)
    if not excerpt.is_whole:
        too_long = Sentence(
            "the input is long, so this looks at its last {size}, or else at the last error before that"
        )
        complain(too_long(size=megabytes(WINDOW)))
    if error := next(filter(None, map(read_error, excerpt.texts())), None):
        return error
    raise CanaryError(say("found no error in the input; give the whole traceback, down to its last line"))
