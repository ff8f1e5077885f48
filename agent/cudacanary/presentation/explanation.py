"""Present the answer of `explain`, as text and as JSON."""

from collections.abc import Iterator
from typing import Any

from cudacanary.codec import from_json, to_json
from cudacanary.explaining.matching import CAUSES, Answer
from cudacanary.explaining.whereabouts import Place
from cudacanary.inventory.nvidia.catalog import component_of, cuda_of
from cudacanary.messages import Message, Sentence, say
from cudacanary.model.report import EnvironmentReport
from cudacanary.model.report_json import report_to_json
from cudacanary.presentation.report_text import print_changes, print_finding, print_next_steps
from cudacanary.presentation.terminal import Terminal
from cudacanary.tracebacks.reading import PastedError


def print_answer(answer: Answer, not_probed_because: Message | None) -> None:
    """Print the error, its cause and the fix, and then the environment's other problems."""
    terminal, error = Terminal(), answer.error
    terminal.line((say("The error:"), "bold"), " ", error.headline)
    for fact in _facts(error):
        terminal.line((fact, "dim"), indent=2)
    if not answer.is_about_the_stack:
        terminal.line()
        terminal.line((_why_not_the_stack(error), "bold"))
    for environment in answer.report.environments:
        terminal.line()
        _print_environment(terminal, answer, environment, not_probed_because)
    if answer.guesses and not answer.report.environments:
        terminal.line()
        terminal.line(_why_no_environment(answer))
        _print_guesses(terminal, answer)
        terminal.line()
        terminal.line(
            say("For the real cause, run `cudacanary explain` where it happened, or name the environment with --env.")
        )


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
        if error.is_users_own:
            return say("This is not a fault of the GPU stack: it was raised in the program's own code.")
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
    site = answer.error.sites[0]
    if answer.whereabouts.place is Place.NETWORK:
        return say("{site} is on the network, so it was not looked at.", site=site)
    return say("No environment here has {site}, so it happened on another machine, or in one that is gone.", site=site)


def _print_environment(
    terminal: Terminal, answer: Answer, environment: EnvironmentReport, not_probed_because: Message | None
) -> None:
    status = terminal.status(environment.status)
    terminal.line((environment.name, "bold"), ": ", status, "  ", (environment.id, "dim"), whole=True)
    if answer.whereabouts.is_doubtful:
        if answer.whereabouts.place is Place.NAMED:
            doubt = say(
                "The error's paths are not this environment's. They lead to {site}.", site=answer.error.sites[0]
            )
        else:
            doubt = say("Other machines have this path too. What follows holds only if the error happened on this one.")
        terminal.line((doubt, "yellow"))
    if answer.finding:
        terminal.line()
        terminal.line((say("The cause:"), "bold"))
        print_finding(terminal, answer.finding)
    elif answer.guesses:
        terminal.line(_why_no_cause(environment, not_probed_because))
        _print_guesses(terminal, answer)
    if others := [alarm for alarm in environment.alarms if alarm is not answer.finding]:
        terminal.line()
        terminal.line((say("Other errors and warnings in this environment:"), "bold"))
        for alarm in others:
            print_finding(terminal, alarm)
    print_changes(terminal, environment)
    print_next_steps(terminal, environment)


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


def _print_guesses(terminal: Terminal, answer: Answer) -> None:
    terminal.line()
    terminal.line((say("Guesses from the text alone, the likeliest first:"), "bold"))
    for number, kind in enumerate(answer.guesses, 1):
        terminal.line(f"{number}. ", CAUSES[kind], indent=2)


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
    }
    return to_json(from_json(dict[str, Any], report_to_json(answer.report)) | {"explanation": explanation}, indent=2)
