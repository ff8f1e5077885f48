"""The agent's own parts fail or hang. It must say so, and miss nothing."""

import threading

import pytest

from cudacanary.discovery.known import KnownEnvironment
from cudacanary.inventory.environment.locate import locate
from cudacanary.model.report import Source
from cudacanary.monitor.agent import Agent
from cudacanary.system.files.folders import user_folders
from cudacanary.system.host import this_host
from cudacanary.system.processes.instance import Request
from support.tools import wait_for
from support.toy_stack import NCCL


@pytest.fixture
def run_agent(user, ml, monkeypatch):
    """Runs an agent for `ml` in this process, with a function that stands in for the desktop."""
    for name in ("HOME", "CUDACANARY_HOME", "SHELL"):
        monkeypatch.setenv(name, user.variables[name])
    running = []

    def run(deliver):
        (folders := user_folders()).create_state()
        known = KnownEnvironment.of(locate(ml.prefix), Source.COMMAND_LINE)
        agent = Agent(this_host(), folders, [known], deliver, show=lambda report: None)
        running.append((agent, threading.Thread(target=agent.run)))
        running[-1][1].start()

    yield run
    for agent, thread in running:
        agent.request(Request.STOP)
        thread.join()


def test_after_a_part_raises_the_agent_says_so_and_still_alerts(user, ml, run_agent):
    titles = []

    def fail_once(notice):
        titles.append(notice.title)
        if len(titles) == 1:
            raise RuntimeError("a bug")
        return True

    (ml.site / NCCL).unlink()
    run_agent(fail_once)
    assert "a bug" in user.wait_for_problems()[0]
    wait_for(lambda: len(titles) == 2)
    user.wait_for_status("broken")
    assert titles == ["ml: PyTorch is broken"] * 2
