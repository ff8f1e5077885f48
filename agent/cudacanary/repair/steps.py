"""Divide a plan's actions between kept files and installers."""

from collections.abc import Sequence
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.inventory.inventory import Inventory
from cudacanary.model.fix import Action, Command, Fix
from cudacanary.remedies.plan import commands_for
from cudacanary.repair.undo.kept_packages import KeptPackages
from cudacanary.repair.undo.restoration import Restoration


class Steps(Struct, frozen=True):
    """The steps of a repair: first restore kept files, then run commands."""

    restoration: Restoration | None = None
    commands: tuple[Command, ...] = ()

    @classmethod
    def of(cls, actions: Sequence[Action], inventory: Inventory, kept: KeptPackages | None) -> Self:
        """Use kept files wherever possible. Raises Unsafe if the rest needs an installer that must not run."""
        offline: list[Action] = []
        online: list[Action] = []
        for action in actions:
            own = tuple(pin for pin in action.pins if kept and kept.can_carry_out(action.verb, pin, action.beside))
            rest = tuple(pin for pin in action.pins if pin not in own)
            offline += [replace(action, pins=own)] if own else []
            online += [replace(action, pins=rest)] if rest else []
        return cls(kept.restoration(offline) if kept and offline else None, commands_for(online, inventory))

    @classmethod
    def of_fix(cls, fix: Fix, inventory: Inventory, kept: KeptPackages | None) -> Self:
        """Use kept files for all of a fix's commands or for none, since the commands depend on each other."""
        pins = [(action.verb, pin, action.beside) for action in fix.actions for pin in action.pins]
        if kept and pins and all(kept.can_carry_out(*each) for each in pins):
            steps = cls.of(fix.actions, inventory, kept)
            if steps.restoration and steps.restoration.swaps:
                return steps
        return cls(commands=fix.commands)

    @property
    def is_empty(self) -> bool:
        return not (self.restoration or self.commands)
