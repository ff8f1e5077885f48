"""Red is confirmed, and ends by itself. The scheduler runs on a simulated clock."""

from itertools import pairwise

import pytest
from msgspec.structs import replace

from cudacanary.model.finding import Kind, Severity
from cudacanary.model.report import AgentStatus, Source, Status
from cudacanary.monitor.scheduling import environment, events
from support.reports import error
from support.simulation import Simulation, Truth

DRIVER, TEST = error("driver", Kind.DRIVER_NOT_READY), error("torch", Kind.PROBE_FAILED)
HOUR = 3600


@pytest.fixture
def agent():
    agent = Simulation(*map(Truth, "ab"))
    agent.run()
    agent.scans.clear()
    return agent


def overall(agent):
    return agent.scheduler.state.report(AgentStatus(True)).status


def mend_unseen(agent):
    """No file changes."""
    for truth in agent.truths.values():
        truth.findings = []


def gaps(scans):
    return [round(later.started - earlier.started) for earlier, later in pairwise(scans)]


def test_a_fault_of_the_driver_that_is_gone_at_the_second_asking_is_no_alert(agent):
    agent.change("a", [DRIVER])
    agent.run(2)
    assert [scan.diagnosis.report.errors for scan in agent.scans] == [[DRIVER]]
    assert overall(agent) is Status.CHECKING
    mend_unseen(agent)
    assert (agent.run(), overall(agent)) == ([], Status.OK)


def test_one_environment_asks_the_driver_ever_more_slowly_and_all_recover_with_it(agent):
    assert agent.after(a=[DRIVER], b=[DRIVER]) == ["a and b: PyTorch is broken"]
    agent.scans.clear()
    assert agent.run(HOUR) == []
    assert {(scan.name, scan.probes) for scan in agent.scans} == {("a", False)}
    assert gaps(agent.scans)[:4] == [240, 480, 600, 600]
    mend_unseen(agent)
    assert agent.run(610) == ["a and b: PyTorch is repaired"]
    assert agent.scheduler.state.next_tick(agent.now) is None


def test_a_failed_test_is_run_again_ever_more_slowly_until_it_passes(agent):
    assert agent.after(a=[TEST]) == ["a: PyTorch is broken"]
    assert agent.run(2 * HOUR) == []
    assert [gap // 60 for gap in gaps([scan for scan in agent.scans if scan.probes])] == [1, 4, 16, 64]
    mend_unseen(agent)
    assert agent.run(4 * HOUR) == ["a: PyTorch is repaired"]


def test_a_retry_that_finds_the_gpu_busy_neither_ends_the_error_nor_repeats_its_alert(agent):
    agent.after(a=[TEST])
    agent.truths["a"].fault = "busy"
    assert agent.run(HOUR) == []
    assert agent.report("a").errors == [TEST]
    assert agent.scans[-1].policy.is_retry
    agent.truths["a"].fault = None
    assert agent.run(HOUR) == []


@pytest.mark.parametrize("fault", ["busy", "starved"])
@pytest.mark.parametrize("event", [events.ErrorsInDoubt(), events.ScanAll(True), events.ScanAll(False)], ids=repr)
def test_no_request_ends_an_error_whose_test_is_put_off(agent, event, fault):
    agent.after(a=[TEST])
    vars(agent.truths["a"]).update(fault=fault, variables=1)
    agent.scheduler.send(event)
    assert (agent.run(), overall(agent)) == ([], Status.BROKEN)
    agent.truths["a"].fault = None
    assert agent.run(HOUR) == []


def test_a_test_that_always_lacks_memory_is_tried_ever_more_slowly(agent):
    agent.change("a", fault="starved")
    agent.run(2 * HOUR)
    assert [gap // 60 for gap in gaps([scan for scan in agent.scans if scan.probes])] == [10, 10, 16, 64]


def test_a_sleeping_gpu_is_woken_to_end_an_error(agent):
    agent.after(a=[TEST])
    agent.gpu_is_asleep = True
    mend_unseen(agent)
    assert agent.run(HOUR) == ["a: PyTorch is repaired"]


def test_a_lasting_fault_of_the_driver_does_not_hide_the_end_of_another(agent):
    agent.after(a=[error("stub", Kind.DRIVER_SHADOWED)], b=[DRIVER])
    agent.truths["b"].findings = []
    assert agent.run(HOUR) == ["b: PyTorch is repaired"]


def test_a_check_that_finds_an_error_gone_has_only_the_broken_looked_at_again(agent):
    agent.after(a=[TEST])
    mend_unseen(agent)
    agent.scans.clear()
    agent.scheduler.send(events.ErrorsInDoubt())
    assert agent.run(5) == ["a: PyTorch is repaired"]
    assert {scan.name for scan in agent.scans} == {"a"}


@pytest.mark.parametrize(("what", "in_a_hurry"), [("installs", True), ("variables", False)])
def test_the_tests_run_again_although_every_version_is_the_same(agent, what, in_a_hurry):
    vars(agent.truths["a"]).update({what: 1, "findings": [TEST]})
    agent.scheduler.send(events.ScanAll(reprobe=False))
    assert agent.run(10) == ["a: PyTorch is broken"]
    assert [(scan.name, scan.policy.in_a_hurry) for scan in agent.scans if scan.probes] == [("a", in_a_hurry)]


def test_a_first_start_that_finds_only_broken_environments_is_red():
    agent = Simulation(Truth("a", Source.CONDA, [error("x")]))
    assert agent.run() == ["Found 1 broken environment"]
    assert overall(agent) is Status.BROKEN


def test_an_environment_that_cannot_be_scanned_turns_the_icon_amber_beside_a_healthy_one(agent):
    agent.change("a", fault="crashes")
    agent.run(10)
    assert overall(agent) is Status.WARNING
    agent.truths["a"].fault = None
    agent.run(environment.FAILURE_RETRY_S)
    assert overall(agent) is Status.OK


def test_a_warning_of_the_import_order_ends_with_an_edit_that_changes_no_package():
    warning = replace(error("gui", Kind.IMPORT_ORDER), predicted=Severity.WARNING)
    world = Simulation(truth := Truth("ml", findings=[warning]))
    world.run()
    assert world.report("ml").status == "warning"
    truth.findings = []
    world.scheduler.send(events.FilesChanged("/ml"))
    world.run()
    assert world.report("ml").status == "ok"


def test_the_first_failing_import_is_announced_at_once_and_the_full_tests_add_no_alert(agent):
    agent.change("a", findings=[error("hub", Kind.IMPORT_FAILED)])
    assert agent.run(30) == ["a: PyTorch is broken"]
    assert [scan.policy.in_a_hurry for scan in agent.scans if scan.probes] == [True, False]
