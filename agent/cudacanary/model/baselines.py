"""Choose the baseline: the earlier working state that a diagnosis compares with. All rules for that are here."""

from collections.abc import Iterable
from typing import NamedTuple, Self

from msgspec import Struct, field
from msgspec.structs import replace

from cudacanary.model.finding import Area, Finding, Step, Trait
from cudacanary.model.imports import ImportRecord
from cudacanary.model.locks import KnownSet
from cudacanary.model.report import EnvironmentReport, FrameworkReport, Outcome
from cudacanary.model.snapshot import Snapshot


class LibraryRecord(Struct, frozen=True):
    """What is known about a library's GPU test."""

    passed_as: str | None = None
    """The package's name and version when it last passed."""
    digest: str | None = None
    """A digest of its files and of the stack at that time."""
    is_failing: bool = False
    is_accepted: bool = False


class Proof(Struct, frozen=True):
    """A record of the steps that each framework passed in a real run, in the state with this digest."""

    digest: str
    passed: dict[str, tuple[Step, ...]] = field(default_factory=dict)
    add_ons: dict[str, str] = field(default_factory=dict)
    """Each add-on that has loaded, and the framework that it loaded with. These are kept when the digest changes."""
    stack_digest: str | None = None
    without_kernels: tuple[str, ...] = ()
    """The add-ons whose import silently skips their incompatible compiled files."""
    ran_on: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The names of the GPUs on which each framework has run a kernel of its own."""
    libraries: dict[str, LibraryRecord] = field(default_factory=dict)
    """Each library's record, by its module. These are kept when the digest changes."""
    situation: str | None = None
    """As `Diagnosis.situation`, if every test gave a verdict."""

    def accepting(self) -> "Proof":
        """Return the proof after the user accepts that the failing libraries no longer use the GPU."""
        accepted = {name: LibraryRecord(is_accepted=True) for name, each in self.libraries.items() if each.is_failing}
        return replace(self, libraries=self.libraries | accepted)

    def holds_for(self, snapshot: Snapshot) -> bool:
        """Return whether the results still apply. A change to a package outside the stack does not invalidate them."""
        return self.stack_digest == snapshot.stack_digest or self.digest == snapshot.digest


class GoodState(Struct, frozen=True):
    """A state in which every check ran and none found an error."""

    snapshot: Snapshot
    number: int | None = None
    """Its number in the history."""


class StoredState(NamedTuple):
    number: int | None
    snapshot: Snapshot
    report: EnvironmentReport
    is_good: bool


class Verdict(NamedTuple):
    """A state's row in the history, without its content."""

    number: int
    is_good: bool
    was_tested: bool


class Baselines(Struct, frozen=True):
    """What the history knows about an environment when a diagnosis begins."""

    good: tuple[GoodState, ...] = ()
    """The latest two good states, the latest first."""
    tested: GoodState | None = None
    """The latest good state in which the tests ran."""
    without_warnings: Snapshot | None = None
    """The latest good state that had no warning about a change."""
    frameworks: dict[str, Snapshot] = field(default_factory=dict)
    """The latest working state of each framework that has worked since the latest good state."""
    imports: ImportRecord = field(default_factory=ImportRecord)
    proof: Proof | None = None
    alarms: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The causes of the errors and warnings in the latest two states, by digest, the latest first."""
    known_sets: tuple[KnownSet, ...] = ()
    """The latest sets of packages that have a verdict, the latest first."""

    @classmethod
    def of(
        cls, states: Iterable[StoredState], tested: GoodState | None, imports: ImportRecord, proof: Proof | None
    ) -> Self:
        """Choose the baselines from `states`, which come newest first, reading no more of them than needed."""
        good: list[GoodState] = []
        broken: list[StoredState] = []
        alarms: dict[str, tuple[str, ...]] = {}
        without_warnings = None
        for state in states:
            if len(alarms) < 2:
                alarms.setdefault(state.snapshot.digest, tuple(str(alarm.cause) for alarm in state.report.alarms))
            if not state.is_good:
                broken += [] if good else [state]
                continue
            good.append(GoodState(state.snapshot, state.number))
            without_warnings = without_warnings or (state.snapshot if state.report.has_no_change_warnings else None)
            if without_warnings and len(good) >= 2:
                break
        frameworks = _working_frameworks(broken, good[0].snapshot if good else None)
        return cls(tuple(good[:2]), tested, without_warnings, frameworks, imports, proof, alarms)

    def for_environment(self) -> Snapshot | None:
        """Return the state that the checks compare with, and that a fix goes back to."""
        return state.snapshot if (state := self._best()) else None

    def for_framework(self, name: str) -> Snapshot | None:
        """Return the environment's baseline, or a later state in which this framework worked despite other errors."""
        return self.frameworks.get(name) or self.for_environment()

    def for_import(self, key: str) -> Snapshot | None:
        """Return the last state in which an import worked, or the baseline for warnings if it never has."""
        return self.imports.last_working.get(key) or self.without_warnings

    def for_warnings(self) -> Snapshot | None:
        """Return the state that a warning about a change compares with. The warning stays until fixed or accepted."""
        return self.without_warnings

    def for_errors(self, now: Snapshot, errors: Iterable[Finding]) -> GoodState | None:
        """Return the state that a report with these errors lists its changes from, and that a rollback restores."""
        errors = list(errors)
        # An untested state may already have had an error that only a test shows, so prefer the tested one.
        if self.tested and any(error.kind.has(Trait.FOUND_BY_RUNNING) for error in errors):
            return self.tested
        others = [each for each in self.good if not errors or each == self.tested or each.snapshot.digest != now.digest]
        return replace(self, good=tuple(others))._best()

    def alarms_before(self, now: Snapshot) -> tuple[str, ...]:
        """Return the causes of the errors and warnings in the latest state other than `now`."""
        return next((causes for digest, causes in self.alarms.items() if digest != now.digest), ())

    @property
    def had_gpu(self) -> bool:
        states = (*(state.snapshot for state in self.good[:1]), *self.frameworks.values())
        return any(state.gpus for state in states)

    def followed_by(self, state: StoredState, imports: ImportRecord | None, proof: Proof | None) -> Self:
        """Return the baselines after one more state that is not stored, such as that of the copy made by `try`."""
        after = replace(self, imports=imports or self.imports, proof=proof, without_warnings=state.snapshot)
        if state.is_good:
            good = GoodState(state.snapshot)
            return replace(after, good=(good,), tested=good if proof else None, frameworks={})
        return replace(after, frameworks=self.frameworks | _working_frameworks([state], self.for_environment()))

    def _best(self) -> GoodState | None:
        """Return the latest tested state, unless a later good state has frameworks or add-ons that it lacks."""
        if not self.good or not self.tested:
            return self.good[0] if self.good else self.tested
        latest, tested = self.good[0].snapshot, self.tested.snapshot
        is_same_stack = latest.frameworks == tested.frameworks and set(latest.stack) <= set(tested.stack)
        return self.tested if is_same_stack else self.good[0]


def best_first(states: Iterable[Verdict]) -> list[int]:
    """Return the numbers of the good states: tested ones first, and the latest first within each group."""
    ranked = sorted((state for state in states if state.is_good), key=lambda state: (state.was_tested, state.number))
    return [state.number for state in reversed(ranked)]


def to_retain(states: Iterable[Verdict]) -> set[int]:
    """Return the numbers of the states that must not be dropped: the latest good one and the latest tested one."""
    numbers = best_first(states)
    return {numbers[0], max(numbers)} if numbers else set()


def _working_frameworks(states: Iterable[StoredState], last_good: Snapshot | None) -> dict[str, Snapshot]:
    """Return, for each framework, the latest of these broken states in which it worked."""
    fully_working: dict[str, Snapshot] = {}
    without_add_ons: dict[str, Snapshot] = {}
    for _, snapshot, report, _ in (state for state in states if state.report.is_complete):
        for framework in filter(_loads, report.frameworks):
            name = framework.name
            errors = [e for e in report.errors if e.framework in (None, name) and e.kind.area is not Area.PROJECT]
            if not errors:
                fully_working.setdefault(name, snapshot)
            elif all(error.kind.area is Area.ADD_ON for error in errors):
                without_add_ons.setdefault(name, snapshot.without({add_on.name for add_on in framework.add_ons}))
    # Prefer a state in which the add-ons worked too, however old.
    proven = last_good.frameworks if last_good else {}
    return {name: state for name, state in without_add_ons.items() if name not in proven} | fully_working


def _loads(framework: FrameworkReport) -> bool:
    """Return whether the framework loads. Findings cannot tell: a shared cause is listed for one framework only."""
    return framework.probe.outcome is not Outcome.FAILED and not any(row.problem for row in framework.libraries)
