"""The answer of `explain` as text: the error, its cause and the fix, and then the rest."""

from collections.abc import Iterator

from cudacanary.explaining.answer import Answer
from cudacanary.explaining.whereabouts import Place
from cudacanary.inventory.nvidia.catalog import component_of, cuda_of
from cudacanary.model.report import EnvironmentReport
from cudacanary.presentation.report_text import print_changes, print_finding, print_next_steps
from cudacanary.presentation.terminal import Terminal
from cudacanary.sentences import explain as say
from cudacanary.sentences import imports
from cudacanary.sentences.message import Message
from cudacanary.tracebacks.reading import PastedError


def print_answer(answer: Answer, not_probed_because: Message | None) -> None:
    terminal, error = Terminal(), answer.error
    terminal.line((say.THE_ERROR(), "bold"), " ", error.headline)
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
        terminal.line(say.NAME_IT())


def _facts(error: PastedError) -> Iterator[Message]:
    if error.raised_in:
        yield imports.RAISED_IN(file=error.raised_in.path)
    for library in error.libraries:
        if cuda := cuda_of(library):
            yield say.PART_OF_CUDA(library=library, cuda=cuda)
        elif product := component_of(library):
            yield say.PART_OF(library=library, product=product.label)


def _why_not_the_stack(error: PastedError) -> Message:
    if error.symptom:
        return {"out-of-memory": say.OUT_OF_MEMORY(), "gpu-busy": say.GPU_BUSY()}.get(error.symptom.key, say.MISUSE())
    return say.USERS_OWN() if error.is_users_own else say.NO_SIGN()


def _why_no_environment(answer: Answer) -> Message:
    if look_alike := answer.whereabouts.environment:
        return say.LOOK_ALIKE(environment=look_alike.id)
    if answer.whereabouts.place is Place.UNKNOWN:
        return say.NO_PATHS()
    site = answer.error.sites[0]
    return say.ON_THE_NETWORK(site=site) if answer.whereabouts.place is Place.NETWORK else say.ELSEWHERE(site=site)


def _print_environment(
    terminal: Terminal, answer: Answer, environment: EnvironmentReport, not_probed_because: Message | None
) -> None:
    status = terminal.status(environment.status)
    terminal.line((environment.name, "bold"), ": ", status, "  ", (environment.id, "dim"), whole=True)
    if answer.whereabouts.is_doubtful:
        is_named = answer.whereabouts.place is Place.NAMED
        terminal.line((say.OTHER_PATHS(site=answer.error.sites[0]) if is_named else say.COMMONPLACE(), "yellow"))
    if answer.finding:
        terminal.line()
        terminal.line((say.THE_CAUSE(), "bold"))
        print_finding(terminal, answer.finding)
    elif answer.guesses:
        terminal.line(_why_no_cause(environment, not_probed_because))
        _print_guesses(terminal, answer)
    if others := [alarm for alarm in environment.alarms if alarm is not answer.finding]:
        terminal.line()
        terminal.line((say.OTHER_ALARMS(), "bold"))
        for alarm in others:
            print_finding(terminal, alarm)
    print_changes(terminal, environment)
    print_next_steps(terminal, environment)


def _why_no_cause(environment: EnvironmentReport, not_probed_because: Message | None) -> Message:
    if environment.errors:
        return say.NONE_EXPLAINS(name=environment.name)
    if not environment.is_complete:
        return say.NOT_SETTLED(name=environment.name)
    if not_probed_because:
        return say.FILES_ARE_SOUND(name=environment.name, reason=not_probed_because)
    return say.HEALTHY_NOW(name=environment.name)


def _print_guesses(terminal: Terminal, answer: Answer) -> None:
    terminal.line()
    terminal.line((say.GUESSES(), "bold"))
    for number, kind in enumerate(answer.guesses, 1):
        terminal.line(f"{number}. ", say.CAUSES[kind](), indent=2)
