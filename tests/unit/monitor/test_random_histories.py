"""The agent's two promises, over random changes, failures and restarts. The examples are seeded.

1. Each new error is announced exactly once.
2. "Repaired" follows only a complete check that found no error.

What is expected comes from the simulated world and from the notices, never from the scheduler's own state.
"""

from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from cudacanary.model.finding import Kind
from cudacanary.model.report import Status
from cudacanary.monitor.scheduling import events
from support.reports import error
from support.simulation import Simulation, Truth

NAMES = ("a", "b")
EVERYWHERE = "everywhere"
DRIVER = error("driver", Kind.DRIVER_MISMATCH)
OWN_ERRORS = (error("nccl"), error("cudnn", Kind.LIBRARY_DELETED), error("kernel", Kind.PROBE_FAILED))
names = st.sampled_from(NAMES)
# From the middle of a check to well past every retry.
pauses = st.sampled_from([0, 0.1, 1.1, 1.5, 2, 4, 10, 70])


def trouble(name, finding):
    """One error in one place. A machine-wide one is the same trouble in every environment."""
    return EVERYWHERE if finding.machine_wide else name, finding.title


class RandomHistory(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.agent = Simulation(*map(Truth, NAMES))
        self.agent.on_notice = self.hear
        self.arisen, self.announced = Counter(), Counter()
        self.absent_when_calm, self.announced_since_calm = self.absent(), set()
        self.believed = set()
        """The troubles that the user has heard of, and has not heard to be repaired."""
        self.broken_at = {}
        self.wrong = []

    def teardown(self):
        self.calm_down()

    def present(self):
        return {trouble(name, finding) for name, truth in self.agent.truths.items() for finding in truth.findings}

    def absent(self):
        return {trouble(name, finding) for name in NAMES for finding in (DRIVER, *OWN_ERRORS)} - self.present()

    def toggle(self, finding, *environments):
        before = self.present()
        for name in environments:
            findings = self.agent.truths[name].findings
            is_there = trouble(name, finding) in before
            self.agent.change(
                name, [each for each in findings if each != finding] if is_there else [*findings, finding]
            )
        self.arisen.update(self.present() - before)

    def hear(self, notice):
        about = str(notice.subject).split(" and ")
        if notice.status is Status.BROKEN:
            named = [each for each in (DRIVER, *OWN_ERRORS) if any(each.title in line for line in notice.lines)]
            troubles = {trouble(name, finding) for name in about for finding in named}
            self.announced.update(troubles)
            self.announced_since_calm |= troubles
            self.believed |= troubles
            self.broken_at |= dict.fromkeys(about, self.agent.now)
            return
        for name in about:
            self.believed -= {trouble(name, finding) for finding in OWN_ERRORS}
            scans = [scan for scan in self.agent.scans if scan.name == name and scan.probes and scan.was_collected]
            good = [scan for scan in scans if scan.diagnosis and not scan.diagnosis.report.findings]
            if not good or good[-1].started + 2 < self.broken_at.get(name, 0):
                self.wrong.append(notice.title)

    @rule(name=names, finding=st.sampled_from(OWN_ERRORS), seconds=pauses)
    def break_or_mend_an_environment(self, name, finding, seconds):
        self.toggle(finding, name)
        self.agent.run(seconds)

    @rule(seconds=pauses)
    def break_or_mend_the_driver(self, seconds):
        self.toggle(DRIVER, *NAMES)
        self.agent.run(seconds)

    @rule(name=names, fault=st.sampled_from([None, "crashes", "raises", "deep writes"]), seconds=pauses)
    def install_something_that_may_upset_the_scans(self, name, fault, seconds):
        self.agent.change(name, fault=fault)
        self.agent.run(seconds)

    @rule(name=names, seconds=pauses)
    def start_or_end_an_installer(self, name, seconds):
        self.agent.change(name, being_installed=not self.agent.truths[name].being_installed)
        self.agent.run(seconds)

    @rule(seconds=pauses)
    def lose_or_regain_the_desktop(self, seconds):
        self.agent.desktop_is_there = not self.agent.desktop_is_there
        self.agent.run(seconds)

    @rule(
        event=st.builds(events.PauseChanged, st.booleans()) | st.builds(events.ScanAll, st.booleans()), seconds=pauses
    )
    def pause_or_check_now(self, event, seconds):
        self.agent.scheduler.send(event)
        self.agent.run(seconds)

    @rule(seconds=pauses)
    def restart(self, seconds):
        self.agent.restart()
        self.agent.run(seconds)

    @rule()
    def calm_down(self):
        """Once nothing is in the way, the user knows of every error, and has been told of each new one."""
        self.agent.desktop_is_there = True
        for name, truth in self.agent.truths.items():
            if truth.fault or truth.being_installed:
                self.agent.change(name, fault=None, being_installed=False)
        if self.agent.scheduler.state.paused:
            self.agent.scheduler.send(events.PauseChanged(False))
        self.agent.run()
        assert self.present() <= self.believed
        assert self.present() & self.absent_when_calm <= self.announced_since_calm
        for name, truth in self.agent.truths.items():
            assert self.agent.report(name).errors == truth.findings
            assert truth.findings or name not in {where for where, _ in self.believed}, "no word of the repair"
        self.no_error_is_announced_more_often_than_it_arose()
        self.repaired_follows_only_a_complete_check()
        self.absent_when_calm, self.announced_since_calm = self.absent(), set()
        # An error that came and went unseen leaves no announcement to spare, and one that stands has had its own.
        self.arisen, self.announced = Counter(), Counter()

    @invariant()
    def no_error_is_announced_more_often_than_it_arose(self):
        assert self.announced <= self.arisen

    @invariant()
    def repaired_follows_only_a_complete_check(self):
        assert self.wrong == []

    @invariant()
    def at_most_one_check_and_one_probe_run(self):
        running = [scan.probes for scan in self.agent.scans if not scan.done and not scan.was_cancelled]
        assert len(running) == len(set(running))


TestRandomHistory = RandomHistory.TestCase
TestRandomHistory.settings = settings(
    derandomize=True, database=None, deadline=None, max_examples=100, stateful_step_count=25
)
