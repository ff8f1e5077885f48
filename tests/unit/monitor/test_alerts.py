"""What the user is told, and when. The scheduler runs on a simulated clock."""

from itertools import pairwise

import pytest
from msgspec.structs import replace

from cudacanary.history.store import History
from cudacanary.model.finding import Kind, Severity
from cudacanary.model.report import AgentStatus, Source, Status, overall_status
from cudacanary.monitor import timers
from cudacanary.system.files.folders import Folders
from cudacanary.system.settings import Settings
from support.reports import error
from support.simulation import CHECK_S, Simulation, Truth

BROKEN, REPAIRED = ["a: PyTorch is broken"], ["a: PyTorch is repaired"]
DRIVER = error("driver", Kind.DRIVER_MISMATCH)


@pytest.fixture
def agent(tmp_path):
    """It watches three healthy environments: a, b and c. Its history is the real one."""
    agent = Simulation(*map(Truth, "abc"), history=History(Folders(tmp_path, tmp_path)))
    assert agent.run() == []
    return agent


def test_once_for_each_cause_and_once_for_the_repair_across_restarts(agent):
    heard = []
    for culprits in ["x", "x", "xy", "y", "", "", "x"]:
        agent.restart()
        heard.append(agent.after(a=map(error, culprits)))
    assert heard == [BROKEN, [], BROKEN, [], REPAIRED, [], BROKEN]


def test_bad_news_does_not_wait_for_the_probes_but_good_news_does(agent):
    until_checked = timers.QUIET_S + 2 * CHECK_S
    agent.change("a", [error("x")])
    assert agent.run(until_checked) == BROKEN
    assert agent.run() == []
    agent.change("a", [])
    assert agent.run(until_checked) == []
    assert agent.run() == REPAIRED


def test_a_machine_wide_cause_is_one_alert(agent):
    assert agent.after(a=[DRIVER], b=[DRIVER]) == ["a and b: PyTorch is broken"]
    assert agent.after(c=[DRIVER]) == []
    assert agent.after(a=[], b=[], c=[]) == ["a, b and 1 more: PyTorch is repaired"]


def test_an_environments_own_error_is_announced_although_a_driver_error_came_first(agent):
    agent.after(a=[DRIVER], b=[DRIVER, error("nccl")])
    told = [(str(notice.subject), notice.lines[0]) for notice in agent.notices]
    assert told == [("a and b", "driver broke it"), ("b", "nccl broke it")]
    assert agent.after(a=[], b=[error("nccl")]) == REPAIRED


def test_an_error_that_is_partly_mended_is_no_news(agent):
    both = replace(error("x"), culprits=(*error("x").culprits, *error("y").culprits))
    assert agent.after(a=[both]) == BROKEN
    assert agent.after(a=[error("y")]) == []


@pytest.mark.parametrize("fault", ["raises", "crashes"])
def test_a_check_that_fails_is_no_repair_and_no_good_state(agent, fault):
    assert agent.after(a=[error("x")]) == BROKEN
    agent.change("a", fault=fault)
    assert agent.run() == []
    assert agent.report("a").has(Kind.CHECK_FAILED)
    assert agent.report("a").status is not Status.OK
    assert agent.history.baselines("/a").for_environment().wheels == {"package": "0"}
    agent.change("a", fault=None)
    assert agent.run() == []
    assert agent.after(a=[]) == REPAIRED


def test_an_undelivered_alert_is_tried_ever_more_slowly_and_dropped_once_it_is_stale(agent):
    agent.desktop_is_there = False
    agent.change("a", [error("x")])
    agent.change("b", [error("y")])
    agent.run(600)
    gaps = [round(later - earlier) for earlier, later in pairwise(agent.delivery_attempts)]
    assert gaps[:8] == [2, 4, 8, 16, 32, 64, 120, 120]
    agent.after(b=[])
    agent.desktop_is_there = True
    assert agent.run() == BROKEN


def test_removing_the_framework_is_no_repair(agent):
    agent.after(a=[error("x")])
    agent.change("a", [], has_framework=False)
    assert agent.run() == []
    agent.change("a", [error("x")], has_framework=True)
    assert agent.run() == BROKEN


@pytest.mark.parametrize(
    ("kind", "is_muted", "word"),
    [
        (Kind.PROBE_FAILED, False, "unverified"),
        (Kind.GPU_TEST_FAILED, False, "unverified"),
        (Kind.ADD_ON_FAILED, False, "unverified"),
        (Kind.LIBRARY_MISSING, True, "unverified"),
        (Kind.LIBRARY_MISSING, False, "repaired"),
    ],
)
def test_without_a_gpu_test_an_error_that_is_only_out_of_sight_is_no_repair(agent, kind, is_muted, word):
    cause = error("x", kind)
    assert agent.after(a=[cause]) == BROKEN
    agent.settings = Settings(probe="never")
    agent.discover()
    notes = [replace(cause, predicted=Severity.NOTE)] if is_muted else []
    assert agent.after(a=notes) == [f"a: PyTorch is {word}"]


def test_a_proven_repair_is_told_apart_from_an_unproven_one(agent):
    agent.after(a=[error("x", Kind.PROBE_FAILED)], b=[error("x", Kind.PROBE_FAILED)])
    agent.change("a", [], fault="busy")
    assert agent.after(b=[]) == ["b: PyTorch is repaired", "a: PyTorch is unverified"]


def test_only_the_very_first_discovery_sums_up_what_was_already_broken():
    found = Source.CONDA
    agent = Simulation(Truth("a", found, [error("x")]), Truth("b", found, [error("y")]), Truth("c", found))
    assert agent.run() == ["Found 2 broken environments"]
    assert agent.scheduler.state.report(AgentStatus(True)).status is Status.OK
    agent.truths["d"] = Truth("d", found, [error("w")])
    agent.restart()
    assert agent.after(c=[error("z")]) == ["d: PyTorch is broken", "c: PyTorch is broken"]
    assert agent.scheduler.state.report(AgentStatus(True)).status is Status.BROKEN


def test_the_worst_status_wins_but_ok_outweighs_unverified():
    assert overall_status([Status.OK, Status.UNVERIFIED]) is Status.OK
    assert overall_status([Status.OK, Status.WARNING]) is Status.WARNING
    assert overall_status([Status.CHECKING, Status.BROKEN]) is Status.BROKEN


def test_side_projects_without_cuda_get_one_notice_and_leave_the_icon_to_the_one_that_uses_the_gpu(tmp_path):
    cpu_only = replace(error("torch", Kind.NO_CUDA_BUILD), predicted=Severity.WARNING)
    truths = [Truth("a"), *(Truth(name, Source.CONDA, [cpu_only]) for name in "bc")]
    agent = Simulation(*truths, history=History(Folders(tmp_path, tmp_path)))
    assert (agent.run(), agent.after(b=[cpu_only])) == (["b and c: your GPU is not being used"], [])
    assert agent.scheduler.state.report(AgentStatus(True)).status is Status.OK
