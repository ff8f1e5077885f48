"""`explain`: find the environment of a pasted error, check it, and show the cause and what to do."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from cudacanary.codec import from_json, to_json
from cudacanary.diagnosis.pipeline import diagnose
from cudacanary.diagnosis.result import Diagnosis
from cudacanary.discovery.known import KnownEnvironment
from cudacanary.errors import CanaryError
from cudacanary.explaining.hints import hints_for
from cudacanary.explaining.matching import CAUSES, Answer, Matcher, Trail
from cudacanary.explaining.whereabouts import Finder, Place
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.environment.locate import environment_at
from cudacanary.inventory.nvidia.catalog import component_of, cuda_of
from cudacanary.messages import Message, Sentence, listing, say, verbatim
from cudacanary.model.baselines import Baselines
from cudacanary.model.changes import ChangeKind
from cudacanary.model.finding import Kind
from cudacanary.model.fix import Command
from cudacanary.model.report import EnvironmentReport, Report, Source, Status
from cudacanary.model.report_json import report_to_json
from cudacanary.presentation.labels import STATUS_WORDS, local_time
from cudacanary.presentation.next_steps import NextStep, next_steps
from cudacanary.tracebacks.chains import letters
from cudacanary.tracebacks.reading import PastedError
from cudacanary.workflows.context import Context
from cudacanary.workflows.diagnosing import diagnose_one
from cudacanary.workflows.dialog import Dialog, Tone

_CHANGES_SHOWN = 6


def answer_for(context: Context, error: PastedError, named: Environment | None, *, probe: bool) -> Answer:
    """`named` is the environment in which the user says that it happened."""
    known = {each.id: each for each in context.known()} if (error.sites or error.interpreter) and not named else {}
    finder = Finder(error, context.host, context.variables)
    where = finder.named(named) if named else finder.find(filter(None, (environment_at(Path(id)) for id in known)))
    answer = Answer(error, where, Report(Status.UNVERIFIED), hints_for(error))
    if (environment := where.environment) and where.place is not Place.LOOK_ALIKE:
        # Do not trust an environment just because the pasted error names its path.
        source = context.named_by if named else Source.PROJECT
        entry = known.get(environment.id) or KnownEnvironment.of(environment, source)
        policy = entry.policy(context.settings) if probe else entry.policy(context.settings).without_probes()
        if named or entry.id in known or _has_history(context, entry):
            diagnosis = diagnose_one(context, entry, probe=probe)
        else:  # only the pasted text names it, and recording the check would make it a known environment
            diagnosis = diagnose(environment, context.variables, context.host, Baselines(), policy)
        answer = replace(_with_diagnosis(context, answer, entry, diagnosis), not_probed_because=policy.no_probe_because)
    return answer


def _has_history(context: Context, entry: KnownEnvironment) -> bool:
    with contextlib.suppress(CanaryError):
        return context.folders.history.exists() and entry.id in context.history.environments()
    return False


def _with_diagnosis(context: Context, answer: Answer, entry: KnownEnvironment, diagnosis: Diagnosis) -> Answer:
    report = diagnosis.report
    matcher = Matcher(answer.error, (inventory := context.inventory(entry)).modules)
    cause = matcher.best_of(report.findings)
    findings = tuple(sorted(report.findings, key=lambda finding: finding is not cause))
    report = replace(report, findings=findings, source=entry.source, needs_adding=entry.needs_adding(context.settings))
    answer = replace(answer, report=Report(report.status, diagnosis.machine, (report,)))
    if cause:
        return replace(answer, finding=cause, hints=())
    if answer.is_cleared or not _has_history(context, entry):
        return answer
    return replace(answer, trail=_trail(context, entry, matcher, inventory.project.folder))


def _trail(context: Context, entry: KnownEnvironment, matcher: Matcher, project: Path | None) -> Trail | None:
    """Find the latest change to a package that the error involves, or else the latest change to any package."""
    moves = [
        (state.first_seen, [change for change in state.changes if change.kind is ChangeKind.PACKAGE])
        for state in reversed(context.history.timeline(entry.id))
    ]
    involved = matcher.involved_packages
    closer = [(time, [each for each in changes if letters(each.what) in involved]) for time, changes in moves]
    if not (found := next((each for each in (*closer, *moves) if each[1]), None)):
        return None
    script = next((Path(each.path) for each in reversed(matcher.error.frames) if each.is_users), None)
    folder = project if not script or (project and (project / script).is_relative_to(project)) else script.parent
    name = script.relative_to(folder) if script and folder and script.is_relative_to(folder) else script
    command = ("python", str(name)) if name and name.suffix == ".py" else ("COMMAND",)
    return Trail(
        found[0], tuple(found[1]), any(changes for _, changes in closer), command, str(folder) if folder else None
    )


def show_answer(dialog: Dialog, answer: Answer) -> None:
    """Show the error, its cause and the fix, and then the environment's other problems."""
    dialog.show(say("The error:"), Tone.HEADING, verbatim(answer.error.headline))
    for fact in _facts(answer.error):
        dialog.show(fact, Tone.QUIET, indent=2)
    if not (answer.is_about_the_stack or answer.hints):
        dialog.end_section()
        dialog.show(_why_not_the_stack(answer.error), Tone.HEADING)
    for environment in answer.report.environments:
        dialog.end_section()
        _show_environment(dialog, answer, environment)
    if not answer.report.environments:
        _show_guesses(dialog, answer)
        if not answer.is_cleared:
            dialog.end_section()
            advice = say("To have it checked, explain it on the machine where it happened, and name the environment.")
            dialog.show(_why_no_environment(answer), then=advice)


def _facts(error: PastedError) -> Iterator[Message]:
    if error.raised_in:
        yield say("Raised in {file}", file=error.raised_in.path)
    for library in error.libraries:
        if cuda := cuda_of(library):
            yield say("{library} is part of CUDA {cuda}.", library=library, cuda=cuda)
        elif product := component_of(library):
            yield say("{library} is part of {product}.", library=library, product=product.label)


def _why_not_the_stack(error: PastedError) -> Message:
    if not error.symptom:
        return say("cudacanary does not know this error, and cannot tell whether the stack is at fault.")
    if error.symptom.key == "out-of-memory":
        return say(
            "This is not a fault of the GPU stack: memory ran out. Use a smaller batch or model, or end other jobs."
        )
    if error.symptom.key == "gpu-busy":
        return say("This is not a fault of the GPU stack: another program has the GPU to itself. Wait for it to end.")
    return say(
        "This is not a fault of the GPU stack: the program gave the framework tensors whose shapes, types, "
        "devices or values do not fit."
    )


def _why_no_environment(answer: Answer) -> Message:
    if look_alike := answer.whereabouts.environment:
        return say(
            "{environment} has the same path, but not the files that the traceback shows. So it happened on another "
            "machine, or they have changed since.",
            environment=look_alike.id,
        )
    if answer.whereabouts.place is Place.UNKNOWN:
        return say("The text does not say in which environment it happened.")
    site = next(iter(answer.error.sites), answer.error.interpreter)
    if answer.whereabouts.place is Place.NETWORK:
        return say("{site} is on the network, so it was not looked at.", site=site)
    return say("No environment here has {site}, so it happened on another machine, or in one that is gone.", site=site)


def _show_environment(dialog: Dialog, answer: Answer, environment: EnvironmentReport) -> None:
    status = say("{label}: {text}", label=environment.name, text=STATUS_WORDS[environment.status])
    dialog.show(status, Tone.HEADING, verbatim(f" {environment.id}"), copyable=True)
    if answer.whereabouts.is_doubtful:
        doubt = say("Other machines have this path too. What follows holds only if the error happened on this one.")
        if answer.whereabouts.place is Place.NAMED:
            site = answer.error.sites[0]
            doubt = say("The error's paths are not this environment's. They lead to {site}.", site=site)
        dialog.show(doubt, Tone.WARNING)
    if answer.finding:
        dialog.end_section()
        dialog.show(say("The cause:"), Tone.HEADING)
        dialog.show_finding(answer.finding)
        dialog.show_fix(answer.finding.fix)
    elif answer.is_about_the_stack:
        dialog.show(_why_no_cause(environment, answer.not_probed_because))
    _show_guesses(dialog, answer)
    if others := [alarm for alarm in environment.alarms if alarm is not answer.finding]:
        dialog.end_section()
        dialog.show(say("Other errors and warnings in this environment:"), Tone.HEADING)
        for alarm in others:
            dialog.show_finding(alarm)
            dialog.show_fix(alarm.fix)
    if environment.alarms:
        dialog.end_section()
        changes: list[object] = [*environment.changes[:_CHANGES_SHOWN]]
        if hidden := len(environment.changes[_CHANGES_SHOWN:]):
            changes.append(say("and {count} more", count=hidden))
        dialog.show_list(say("Changed since it last worked:"), changes)
    for step in next_steps(environment):
        dialog.offer(step, Tone.HEADING)
    if answer.trail:
        _show_trail(dialog, answer.trail, environment)


def _show_trail(dialog: Dialog, trail: Trail, environment: EnvironmentReport) -> None:
    sentence = Sentence("The latest change to its packages was on {time}: {changes}.")
    if trail.is_involved:
        sentence = Sentence("This error involves what changed on {time}: {changes}.")
    dialog.end_section()
    dialog.show(sentence(time=local_time(trail.time), changes=listing(trail.changes, 4)), Tone.HEADING)
    if environment.kept and environment.kept.states:
        introduction = say("To find which change broke it and take that back, run where it failed:")
        arguments = ("fix", environment.id, "--", *trail.command)
        dialog.offer(NextStep(introduction, say("Find the cause…"), arguments, trail.folder))


def _why_no_cause(environment: EnvironmentReport, not_probed_because: Message | None) -> Message:
    name = environment.name
    if environment.errors:
        return say("{name} has errors, but none of them explains this one.", name=name)
    if not environment.is_complete:
        return say("No error was found in {name}, but it could not be checked in full.", name=name)
    if not_probed_because:
        untested = Sentence("The files of {name} show no error now. Its tests did not run: {reason:clause}.")
        return untested(name=name, reason=not_probed_because)
    return say(
        "Nothing is broken in {name} now. It may have been fixed since, or have run with other variables.", name=name
    )


def _show_guesses(dialog: Dialog, answer: Answer) -> None:
    for hint in answer.hints:
        dialog.end_section()
        dialog.show(say("From the text alone:"), Tone.HEADING, hint.message)
        dialog.show_commands([Command(hint.command)] if hint.command else [])
        for environment in answer.report.environments if hint.packages else ():
            arguments = ("advise", "--into", environment.id, "--", *hint.packages)
            dialog.offer(NextStep(say("To install that here:"), say("Install it…"), arguments))
    guesses = [kind for kind in answer.guesses if not any(hint.covers(kind) for hint in answer.hints)]
    if Kind.GPU_BUILD_REPLACED in guesses:  # the text cannot tell the two apart, and the cure is the same
        guesses = [kind for kind in guesses if kind is not Kind.NO_CUDA_BUILD]
    if guesses:
        dialog.end_section()
        heading = say("Other guesses:") if answer.hints else say("Guesses from the text alone, the likeliest first:")
        dialog.show(heading, Tone.HEADING)
        for number, kind in enumerate(guesses, 1):
            dialog.show(verbatim(f"{number}."), then=CAUSES[kind], indent=2)


def answer_to_json(answer: Answer) -> str:
    """Return the ordinary JSON report with one more key, "explanation"."""
    error = answer.error
    explanation = {
        "error": error.headline,
        "raised_in": error.raised_in and error.raised_in.path,
        "libraries": error.libraries,
        "symbol": error.symbol,
        "module": error.module,
        "site_packages": next(iter(error.sites), None),
        "place": answer.whereabouts.place,
        "about_the_stack": answer.is_about_the_stack,
        "finding": answer.finding and answer.finding.kind,
        "likely_causes": [{"id": kind, "summary": str(CAUSES[kind])} for kind in answer.guesses],
        "hints": [{"summary": str(hint.message), "command": hint.command or None} for hint in answer.hints],
        "changes": [change.what for change in answer.trail.changes] if answer.trail else [],
    }
    return to_json(from_json(dict[str, Any], report_to_json(answer.report)) | {"explanation": explanation}, indent=2)
