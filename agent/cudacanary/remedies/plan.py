"""Turn a plan into a fix with installer commands."""

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.installers.tools import ManualStep, command_for, objection_to
from cudacanary.inventory.inventory import Inventory
from cudacanary.messages import Message, paragraph, say
from cudacanary.model.fix import Action, Command, Fix, Verb
from cudacanary.remedies.safety import Unsafe, newly_unmet, with_files_reclaimed

_UNMET_SHOWN = 3


class Plan(Struct, frozen=True):
    summary: Message
    actions: Callable[[], Sequence[Action]] = tuple
    """Computes the actions. If it raises `Unsafe`, the fix is only advice: the summary and the reason."""

    def as_fix(self, inventory: Inventory) -> Fix:
        """Build the fix, checking the actions against all installed requirements and shared files."""
        try:
            actions = self.actions()
            if _only_a_manager_can(actions, inventory):
                return Fix(self.summary, needs_kept_files=tuple(actions), is_for_manager=True)
            # Reject a malformed pin here, before anything parses it.
            commands_for([_without_refusals(action) for action in actions], inventory)
            unmet = [
                say("{user} asks for {need}, which that does not meet.", user=user, need=need)
                for user, need in newly_unmet(actions, inventory.packages)
            ]
            actions = with_files_reclaimed(actions, inventory.packages)
            if refusal := next((pin.refusal for action in actions for pin in action.pins if pin.refusal), None):
                return Fix(paragraph([self.summary, refusal]), needs_kept_files=tuple(actions))
            return Fix(paragraph([self.summary, *unmet[:_UNMET_SHOWN]]), commands_for(actions, inventory))
        except Unsafe as unsafe:
            return Fix(paragraph([self.summary, unsafe.message]))


def commands_for(actions: Sequence[Action], inventory: Inventory) -> tuple[Command, ...]:
    """Return the commands for the actions. Raise `Unsafe`, with the manual steps, if any action has no command."""
    results = [command_for(action, inventory) for action in actions]
    if manual := [result.message for result in results if isinstance(result, ManualStep)]:
        raise Unsafe(paragraph(dict.fromkeys(manual)))
    return tuple(result for result in results if isinstance(result, Command))


def _only_a_manager_can(actions: Sequence[Action], inventory: Inventory) -> bool:
    """Return whether the actions change locked versions where no installer may: under pixi, or without pip and uv."""
    pins = [pin for action in actions if action.verb is not Verb.REINSTALL for pin in action.pins]
    if not any(pin.name in inventory.locked for pin in pins) or any(map(objection_to, pins)):
        return False
    return any(isinstance(command_for(action, inventory), ManualStep) for action in actions)


def _without_refusals(action: Action) -> Action:
    return replace(action, pins=tuple(replace(pin, refusal=None) for pin in action.pins))
