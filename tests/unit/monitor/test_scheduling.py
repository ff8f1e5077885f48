"""When the agent scans. The scheduler runs on a simulated clock."""

import pytest

from cudacanary.model.report import Status
from cudacanary.monitor import timers
from cudacanary.monitor.scheduling import environment, events
from support.reports import error
from support.simulation import CHECK_S, Simulation, Truth


@pytest.fixture
def agent():
    """It watches one healthy environment, and its clock and its list of scans start again."""
    agent = Simulation(Truth("ml"))
    agent.run()
    assert agent.report("ml").status is Status.OK
    agent.now, agent.scans = 0.0, []
    return agent


def keep_changing(agent, seconds):
    while agent.now < seconds:
        agent.change("ml")
        agent.run(timers.QUIET_S / 2)


def test_an_idle_agent_asks_for_no_tick(agent):
    assert agent.scheduler.state.is_idle
    assert agent.scheduler.state.next_tick(agent.now) is None


def test_a_burst_of_changes_gets_one_check_and_one_probe_once_it_is_quiet(agent):
    keep_changing(agent, 5)
    agent.run()
    assert [scan.probes for scan in agent.scans] == [False, True]
    assert agent.scans[0].started == pytest.approx(4.5 + timers.QUIET_S)


def test_changes_that_never_stop_still_end_in_an_alert(agent):
    agent.change("ml", [error("x")])
    keep_changing(agent, (environment.DISCARD_LIMIT + 2) * timers.NOISE_LIMIT_S)
    assert agent.scans[0].started == pytest.approx(timers.NOISE_LIMIT_S)
    assert [notice.title for notice in agent.notices] == ["ml: PyTorch is broken"]


def test_an_installer_is_waited_for_and_its_half_done_work_is_never_announced(agent):
    agent.change("ml", [error("half done")], being_installed=True)
    assert (agent.run(300), agent.scans) == ([], [])
    agent.change("ml", [], being_installed=False)
    assert agent.run() == []
    assert agent.scans[0].started == pytest.approx(300 + timers.QUIET_S)


def test_an_installer_that_never_ends_is_not_waited_for_for_ever(agent):
    agent.change("ml", [error("x")], being_installed=True)
    assert agent.run(environment.INSTALLER_LIMIT_S) == []
    assert agent.run() == ["ml: PyTorch is broken"]


def test_an_installer_that_starts_during_a_scan_stops_it(agent):
    agent.change("ml", [error("half done")])
    agent.run(timers.QUIET_S + CHECK_S / 2)
    agent.truths["ml"].being_installed = True
    assert agent.run() == []
    assert [scan.was_cancelled for scan in agent.scans] == [True]


def test_an_environment_that_is_never_left_alone_is_checked_in_the_end(agent):
    agent.change("ml", [error("x")], fault="deep writes")
    assert agent.run(environment.DEEP_NOISE_LIMIT_S) == []
    assert agent.run() == ["ml: PyTorch is broken"]


def test_a_result_is_dropped_if_the_files_moved_under_it(agent):
    agent.change("ml", [error("half done")])
    agent.run(timers.QUIET_S + CHECK_S / 2)
    assert agent.after(ml=[]) == []
    assert [scan.probes for scan in agent.scans] == [False, False, True]


def test_a_change_stops_a_probe(agent):
    agent.change("ml")
    agent.run(timers.QUIET_S + 3 * CHECK_S)
    agent.after(ml=[])
    assert [scan.was_cancelled for scan in agent.scans if scan.probes] == [True, False]


@pytest.mark.parametrize(("reprobe", "scans"), [(False, [False]), (True, [False, True])], ids=["doubt", "check now"])
def test_the_same_state_is_probed_again_only_on_request(agent, reprobe, scans):
    agent.scheduler.send(events.ScanAll(reprobe))
    agent.run()
    assert [scan.probes for scan in agent.scans] == scans


def test_a_busy_gpu_is_tried_again_but_a_sleeping_one_is_not_woken_for_it(agent):
    agent.change("ml", fault="busy")
    agent.run()
    assert (agent.report("ml").status, agent.scheduler.state.is_idle) == (Status.UNVERIFIED, True)
    agent.truths["ml"].fault, agent.gpu_is_asleep, agent.scans = None, True, []
    agent.run(3 * environment.BUSY_RETRY_S)
    assert agent.scans == []
    agent.gpu_is_asleep = False
    agent.run(environment.BUSY_RETRY_S)
    assert (agent.report("ml").status, len(agent.scans)) == (Status.OK, 1)


def test_a_scan_that_crashed_is_tried_again_without_a_change(agent):
    agent.change("ml", [error("x")], fault="crashes")
    assert (agent.run(10), agent.report("ml").status) == ([], Status.UNVERIFIED)
    agent.truths["ml"].fault = None
    assert agent.run(environment.FAILURE_RETRY_S) == ["ml: PyTorch is broken"]


def test_a_paused_agent_scans_nothing_and_catches_up_afterwards(agent):
    agent.scheduler.send(events.PauseChanged(True))
    assert (agent.after(ml=[error("x")]), agent.scans) == ([], [])
    agent.scheduler.send(events.PauseChanged(False))
    assert agent.run() == ["ml: PyTorch is broken"]
