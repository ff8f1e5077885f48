"""What the planner proposes, and how that becomes a fix."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from cudacanary.installers.choice import command_for
from cudacanary.installers.tools import ManualStep
from cudacanary.inventory.inventory import Inventory
from cudacanary.model.fix import Action, Command, Fix
from cudacanary.remedies.safety import Unsafe
from cudacanary.sentences.lists import paragraph
from cudacanary.sentences.message import Message


class Plan(Struct, frozen=True):
    summary: Message
    actions: Callable[[], Sequence[Action]] = tuple
    """Works the actions out. Raises Unsafe, in which case the summary stands as advice, with the reason."""

    def as_fix(self, inventory: Inventory) -> Fix:
        try:
            return Fix(self.summary, commands_for(self.actions(), inventory))
        except Unsafe as unsafe:
            return Fix(paragraph([self.summary, unsafe.message]))


def commands_for(actions: Sequence[Action], inventory: Inventory) -> tuple[Command, ...]:
    """The commands for all of the actions. Raises Unsafe, with what to do by hand, if any of them has none."""
    results = [command_for(action, inventory) for action in actions]
    if manual := [result.message for result in results if isinstance(result, ManualStep)]:
        raise Unsafe(paragraph(dict.fromkeys(manual)))
    return tuple(result for result in results if isinstance(result, Command))
