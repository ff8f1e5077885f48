"""`fix ENV -- COMMAND`: find the change that has broken a command, by running it on the kept states."""

import functools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from cudacanary.diagnosis.findings import with_fixes
from cudacanary.errors import CanaryError
from cudacanary.history.kept.index import KeptState
from cudacanary.inventory.inventory import Inventory
from cudacanary.messages import Message, Sentence, say
from cudacanary.model.finding import Finding
from cudacanary.model.smoke import Ending, Harm, ProgramRecord, Regression, Run
from cudacanary.model.snapshot import Snapshot
from cudacanary.probes.gpus import Gpus, asking_driver
from cudacanary.probes.session import ProbeSession
from cudacanary.probes.smoke.programs import Program
from cudacanary.probes.smoke.proof import Inquiry
from cudacanary.probes.smoke.running import Runner
from cudacanary.probes.smoke.verdict import finding_for
from cudacanary.repair.trials.earlier import with_earlier_packages
from cudacanary.system.fence import NoFence
from cudacanary.system.files.disk import real_path
from cudacanary.workflows.dialog import Tone
from cudacanary.workflows.repairing import Repair

_STATES_TRIED = 3
_THROUGH_A_MANAGER = re.compile(r"(uv|poetry|pdm|pixi)(\.exe)?")


class CommandSearch:
    def __init__(self, repair: Repair, command: Sequence[str], now: Snapshot) -> None:
        self._repair, self._now, self._dialog = repair, now, repair.dialog
        inventory, here = repair.inventory(), real_path(Path.cwd())
        project = inventory.project.folder and real_path(inventory.project.folder)
        project = project if project and here.is_relative_to(project) else here
        self._original = replace(repair.original, policy=replace(repair.original.policy, project=str(project)))
        self._inventory = self._original.inventory(run_scripts=True)
        self._program = Program(_for_any_copy(command, self._inventory), str(here.relative_to(project)))
        self.has_failed = False

    def run(self) -> tuple[Finding, KeptState] | None:
        """Return the finding and the kept state that works, or say why there is none. Raises CanaryError."""
        states, name = list(self._earlier_states())[:_STATES_TRIED], self._program.name
        if not states:
            none_kept = Sentence(
                "no earlier packages of {name} are kept, so there is nothing to compare with. The agent keeps them, "
                "and so does `cudacanary save`"
            )
            raise CanaryError(none_kept(name=self._repair.name))
        runner, run = self._first_run()
        self.has_failed = run.failure is not None
        if not run.failure:
            self._dialog.show(say("{name} does not fail here, so nothing is changed.", name=name))
            return None
        if run.ending is Ending.STOPPED:
            stopped = Sentence("{name} cannot be judged, since it was stopped before it failed by itself: {error}")
            raise self._repair.refusal(stopped(name=name, error=run.failure.message))
        self._repair.tell(say("it fails: {error}", error=run.failure.message))
        earlier = functools.partial(with_earlier_packages, self._original, self._repair.context.folders)
        excuse: Message | None = None
        for state, snapshot in states:
            record = ProgramRecord(run, "", Run(Ending.WELL, 0), snapshot)
            verdict = Inquiry(runner, record, run, self._now, is_known_to_fail=True).verdict(earlier)
            if isinstance(verdict, Regression) and verdict.harm is Harm.FAILS:
                finding = finding_for(name, replace(record, regression=verdict), self._inventory, self._now)
                assert finding
                return with_fixes([finding], self._repair.inventory(), {})[0], state
            excuse = excuse or (verdict if isinstance(verdict, Message) else None)
        self._dialog.show(say("{name} fails: {error}", name=name, error=run.failure.message), Tone.BAD, excuse)
        self._dialog.show(say("{name} is unchanged.", name=self._repair.name))
        return None

    def _first_run(self) -> tuple[Runner, Run]:
        inventory, policy, repair = self._inventory, self._original.policy, self._repair
        with asking_driver(inventory.variables) as answer:
            gpus = Gpus(answer(), inventory.variables, (), repair.tell)
        session = ProbeSession(inventory, gpus, bool(gpus.fit), (), repair.tell)
        runner = Runner(self._program, session, max(policy.test_seconds, policy.smoke_seconds))
        repair.tell(say("running {command}", command=self._program.name))
        try:
            return runner, runner.run()
        except NoFence as error:
            warning = Sentence(
                "There is no fence here, since {reason}. Your command would run several times, and could change your "
                "files each time."
            )
            repair.warn(warning(reason=error.message))
        if not (repair.yes or self._dialog.ask(say("Run it without a fence?"))):
            raise repair.refusal(say("the command was not run"))
        # Like a test, it may then write to any file in a copy, so those must not be hard links.
        self._original = replace(self._original, policy=replace(policy, test=self._program.command))
        runner = replace(runner, is_fenced=False)
        return runner, runner.run()

    def _earlier_states(self) -> Iterator[tuple[KeptState, Snapshot]]:
        """Yield the kept states that have other packages than the present one and than each other, the latest first."""
        repair, seen = self._repair, [self._now.versions]
        store = repair.saver.store()
        numbering = store.numbering()
        for state in reversed(store.index.states):
            number = numbering.number_of(state)
            snapshot = repair.context.history.snapshot(repair.known.id, number) if number else None
            if snapshot and snapshot.python and snapshot.versions not in seen:
                seen.append(snapshot.versions)
                yield state, snapshot


def _for_any_copy(command: Sequence[str], inventory: Inventory) -> tuple[str, ...]:
    """Return a command without the words that would lead it to the real environment, such as `uv run`."""
    first, *rest = command
    if _THROUGH_A_MANAGER.fullmatch(os.path.basename(first)) and rest[:1] == ["run"] and rest[1:]:
        if rest[1].startswith("-"):
            raise CanaryError(say("give the command without `{program} run` and its options", program=first))
        first, *rest = rest[1:]
    if os.path.dirname(first) and real_path(os.path.dirname(first)).is_relative_to(inventory.environment.prefix):
        first = Path(first).name.removesuffix(".exe")
    return "python" if re.fullmatch(r"python[\d.]*(\.exe)?", first) else first, *rest
