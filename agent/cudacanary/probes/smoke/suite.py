"""Run the smoke runs of one diagnosis, and produce their findings, their summary and the records for the next."""

import contextlib
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence

import psutil
from msgspec.structs import replace

from cudacanary.errors import CanaryError
from cudacanary.inventory.inventory import Inventory
from cudacanary.messages import Message, say, separated
from cudacanary.model.finding import Area, Finding, Kind
from cudacanary.model.policy import Policy
from cudacanary.model.report import Outcome, Probe
from cudacanary.model.smoke import Harm, ProgramRecord, Regression, Run
from cudacanary.model.snapshot import Snapshot, digest_of
from cudacanary.probes.imports.selection import installs_digest, packages_behind
from cudacanary.probes.session import EarlierPackages, ProbeSession
from cudacanary.probes.smoke.comparison import fail_alike, harm_between
from cudacanary.probes.smoke.programs import Program, chosen_programs
from cudacanary.probes.smoke.proof import Inquiry
from cudacanary.probes.smoke.running import Postponed, Runner, digests_of, project_of
from cudacanary.probes.smoke.verdict import finding_for, summary_of
from cudacanary.system import fence

_FILES_WATCHED = 30


def offer(inventory: Inventory) -> tuple[str, ...]:
    """Return the commands to offer a smoke run for, each as it would be typed."""
    programs = chosen_programs(inventory) if inventory.project.folder and fence.can_be_put_up() else []
    return tuple(shlex.join(program.command) for program in programs)


class SmokeSuite:
    """The smoke runs, starting from the earlier results that are still valid. `run` adds more."""

    def __init__(
        self, inventory: Inventory, policy: Policy, records: Mapping[str, ProgramRecord], state: Snapshot
    ) -> None:
        self._inventory, self._policy, self._state = inventory, policy, state
        self.records = dict(records)
        self._valid = {key for key, record in records.items() if self._still_holds(record)}
        self._not_run: dict[Program, Message] = {}
        self._notes: list[Finding] = []
        self._programs: list[Program] = []
        if policy.smoke == "auto" and not fence.STOPS_ALL_CONNECTIONS:
            reason = say("here it cannot stop every connection, so `smoke` must name the programs, and not be 'auto'")
            self._notes.append(_no_fence(reason))
        elif policy.smoke == "auto":
            self._programs = chosen_programs(inventory)
        elif isinstance(policy.smoke, tuple):
            self._programs = list(map(Program, dict.fromkeys(policy.smoke)))

    def run(self, session: ProbeSession, earlier: EarlierPackages | None, errors: Sequence[Finding]) -> bool:
        """Run the programs that a change has reached. Return whether it stopped early, to report a new error."""
        self.records = {each.key: self.records[each.key] for each in self._programs if each.key in self.records}
        due = [each for each in self._programs if self._policy.is_asked_for or each.key not in self._valid]
        for key in self._valid & self.records.keys():
            if (record := self.records[key]).baseline == record.latest:  # older packages may not be kept for long
                self.records[key] = replace(record, state=self._state)
        for program in sorted(due, key=self._is_unreached):
            if any(_stops(error, program) for error in errors):
                self._not_run[program] = say("another error comes first")
                continue
            before = self.records.get(program.key)
            try:
                self._run(program, session, earlier)
            except fence.NoFence as error:
                self._notes.append(_no_fence(error.message))
                break
            except Postponed as reason:
                session.retry_later |= bool(session.gpus.fit) or not session.has_gpu
                self._not_run[program] = reason.message
                if program.key not in self._valid:
                    title = say("Could not check {what}", what=program.name)
                    self._notes.append(Finding.note(Kind.CHECK_FAILED, title, reason.message))
            except CanaryError as error:
                self._not_run[program] = error.message
                self._valid.discard(program.key)
            if self._policy.in_a_hurry and len(due) > 1 and _has_newly_failed(before, self.records.get(program.key)):
                return True
        return False

    def _run(self, program: Program, session: ProbeSession, earlier: EarlierPackages | None) -> None:
        if self._policy.is_unattended and _is_on_battery():
            raise Postponed(say("the machine is on battery"))
        session.progress(say("running {command}", command=program.name))
        runner = Runner(program, session, self._policy.smoke_seconds)
        now, record = runner.run(), self.records.get(program.key)
        result = ProgramRecord(now, self._reach_digest(now), now, self._state)
        if record:
            verdict = self._known_regression(record, now) or Inquiry(runner, record, now, self._state).verdict(earlier)
            unsettled = replace(result, baseline=record.baseline, state=record.state)
            if isinstance(verdict, Regression):
                result = replace(unsettled, regression=verdict)
            # A failure may hide what the change did, so the baseline stays until the program gets as far again.
            elif not now.went_well and not fail_alike(now, record.baseline):
                result = replace(unsettled, excuse=verdict)
        self.records[program.key] = result
        self._valid.add(program.key)

    def _known_regression(self, record: ProgramRecord, now: Run) -> Regression | None:
        """Return the last regression if the program still does the same, so that later changes are not blamed too."""
        regression, latest = record.regression, record.latest
        if not regression or now.files != latest.files or now.ending is not latest.ending:
            return None
        is_same = fail_alike(now, latest) or not (now.failure or harm_between(now, latest) or harm_between(latest, now))
        changed = self._inventory.packages.changed_since(record.state)
        return regression if is_same and changed.keys() >= set(regression.packages) else None

    def findings(self, others: Iterable[Finding]) -> Iterator[Finding]:
        """Yield the findings, except those for a cause that one of the `others` already reports."""
        blamed = {name for other in others if other.is_error for name in other.blamed_packages}
        by_cause: dict[object, Finding] = {}
        for program, record in self._results():
            for file in list(record.latest.files)[:_FILES_WATCHED] if record.regression else ():
                self._inventory.disk.note(project_of(self._inventory) / file)  # the user may mend it there
            finding = finding_for(program.name, record, self._inventory, self._state)
            if finding and not blamed.intersection(finding.blamed_packages):
                first = by_cause.setdefault(finding.cause if finding.is_alarm else program, finding)
                if first is not finding:
                    details = (*first.details, say("Also: {title}.", title=finding.heading))
                    by_cause[finding.cause] = replace(first, details=details, victims=(*first.victims, program.name))
        yield from (*by_cause.values(), *self._notes)

    def passed(self) -> list[str]:
        return [
            program.name for program, record in self._results() if record.latest.went_well and not record.regression
        ]

    def outcome(self) -> Probe:
        parts = [summary_of(program.name, record) for program, record in self._results()]
        waiting = {each: why for each, why in self._not_run.items() if each.key not in self._valid}
        parts += (say("{name} did not run, because {reason}", name=p.name, reason=why) for p, why in waiting.items())
        if any(record.regression for _, record in self._results()):
            return Probe(Outcome.FAILED, separated(parts))
        if not parts:
            return Probe(Outcome.SKIPPED, say("none ran") if self._notes else say("the project has no program to run"))
        # A program that never ran to its end is no gap. One that did, and fails for another reason now, is.
        has_gaps = waiting or any(record.baseline != record.latest for _, record in self._results())
        return Probe(Outcome.PASSED if self.passed() and not has_gaps else Outcome.SKIPPED, separated(parts))

    def _results(self) -> list[tuple[Program, ProgramRecord]]:
        return [(each, self.records[each.key]) for each in self._programs if each.key in self._valid]

    def _is_unreached(self, program: Program) -> bool:
        """Return whether a program goes after those that worked before a change."""
        return program.key in self._valid or program.key not in self.records

    def _still_holds(self, record: ProgramRecord) -> bool:
        """Return whether a result is valid. An edit matters only to a program that has not recovered from a change."""
        if record.reach_digest != self._reach_digest(record.latest):
            return False
        files = record.latest.files
        return record.baseline == record.latest or digests_of(files, project_of(self._inventory)) == files

    def _reach_digest(self, run: Run) -> str:
        inventory, state = self._inventory, self._state
        used = set(inventory.packages.all) if run.sought is None else packages_behind(run.sought, inventory)
        names = {package.name for package in used}
        libraries = [library for library in state.libraries.values() if library.owner in (None, *names)]
        machine = [state.driver, state.gpus, libraries] if names.intersection(state.stack) else []
        return digest_of([installs_digest(used, state), machine, self._policy.smoke_seconds])


def _stops(error: Finding, program: Program) -> bool:
    """Return whether an error that is already known would make a program fail."""
    is_of_a_framework = error.framework is not None and error.kind.area is not Area.ADD_ON
    return is_of_a_framework or error.machine_wide or program.name in error.victims


def _has_newly_failed(before: ProgramRecord | None, now: ProgramRecord | None) -> bool:
    harms = [record.regression.harm if record and record.regression else None for record in (before, now)]
    return harms[1] in (Harm.FAILS, Harm.LOSES_GPU) and harms[0] is None


def _no_fence(reason: Message) -> Finding:
    detail = say("The fence must hold before a program of yours is run, but {reason}.", reason=reason)
    return Finding.note(Kind.NO_FENCE, say("No smoke run is possible here"), detail)


def _is_on_battery() -> bool:
    with contextlib.suppress(OSError):
        return (battery := psutil.sensors_battery()) is not None and battery.power_plugged is False
    return False
