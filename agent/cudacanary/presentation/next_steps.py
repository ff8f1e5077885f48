"""The commands that cudacanary suggests. The terminal prints them, and the page and the tray make buttons of them."""

from msgspec import Struct

from cudacanary.messages import Message, say
from cudacanary.model.report import EnvironmentReport
from cudacanary.system.processes.quoting import command_line

UNDO_THE_UPGRADE = say("Undo this upgrade…")


class NextStep(Struct, frozen=True):
    introduction: Message
    """The words that come before the command, such as 'To repair it:'."""
    label: Message
    """The words on its button."""
    arguments: tuple[str, ...]
    """The arguments of `cudacanary`."""
    folder: str | None = None
    """The folder to run it in, where that matters."""

    @property
    def command(self) -> str:
        return command_line(["cudacanary", *self.arguments])


def repair_step(id: str, *options: str) -> NextStep:
    return NextStep(say("To repair it:"), say("Roll back…") if options else say("Fix it…"), ("fix", id, *options))


def next_steps(environment: EnvironmentReport) -> list[NextStep]:
    """Return the ways out of an environment's errors and warnings, the best first."""
    id, steps = environment.id, []
    if (options := environment.fix_options) is not None:
        steps.append(repair_step(id, *options))
    if options := environment.undo_options:
        steps.append(NextStep(say("To undo this upgrade:"), UNDO_THE_UPGRADE, ("undo", id, *options)))
    if environment.may_be_meant:
        is_cpu_build = environment.alarms == [environment.unused_gpu]
        label = say("I want the CPU build") if is_cpu_build else say("This change is intended")
        steps.append(NextStep(say("If it was intended:"), label, ("accept", id)))
    return steps
