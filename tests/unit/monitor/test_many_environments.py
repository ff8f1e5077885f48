"""With many environments, the one that changed goes first. The scheduler runs on a simulated clock."""

import pytest

from cudacanary.model.kinds import Kind
from cudacanary.monitor.scheduling import events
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
