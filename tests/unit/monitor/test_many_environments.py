"""With many environments, the one that changed goes first. The scheduler runs on a simulated clock."""

import pytest

from cudacanary.model.finding import Kind
from cudacanary.model.report import EnvironmentReport, Report, Status
from cudacanary.monitor import keeper
from cudacanary.monitor.scheduling import events
from cudacanary.system.files.disk import Footprint
from cudacanary.system.files.folders import user_folders
from support import simulation
from support.reports import error
from support.simulation import Simulation, Truth


@pytest.mark.parametrize("count", [20, 200])
@pytest.mark.parametrize("kind", [Kind.LIBRARY_MISSING, Kind.PROBE_FAILED, Kind.LIBRARY_SHADOWED])
def test_an_alert_does_not_wait_for_the_scans_of_the_others(count, kind):
    agent = Simulation(*(Truth(str(number)) for number in range(count)))
    agent.run(1)
    agent.change(str(count - 1), [error("x", kind)])
    assert agent.run(5) == [f"{count - 1}: PyTorch is broken"]
    assert not agent.scheduler.state.is_idle


def test_a_long_test_gives_way_to_a_change_but_only_once(monkeypatch):
    agent = Simulation(Truth("slow"), Truth("busy"))
    agent.run()
    monkeypatch.setattr(simulation, "PROBE_S", 20)
    agent.scans.clear()
    agent.scheduler.send(events.ScanAll(reprobe=True))
    for _ in range(2):
        agent.run(30 if agent.scans else 5)
        agent.change("busy")
    agent.run()
    assert [scan.was_cancelled for scan in agent.scans if scan.probes and scan.name == "slow"] == [True, False]


def test_a_scan_has_the_kept_files_of_its_own_environment_looked_up_and_no_others(monkeypatch, tmp_path):
    monkeypatch.setenv("CUDACANARY_HOME", str(tmp_path))
    looked_up = []
    monkeypatch.setattr(keeper, "kept_for", lambda report, *_: looked_up.append(report.id))
    report = Report(Status.OK, environments=tuple(EnvironmentReport(id, id, id, Status.OK) for id in "abc"))
    kept = keeper.Keeper(user_folders(), print, print)
    kept.added_to(report)
    kept.scanned("b", Footprint())
    kept.added_to(report)
    assert looked_up == ["a", "b", "c", "b"]
