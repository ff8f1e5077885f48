"""One home folder on several machines, each of which is a namespace with a host name and an id of its own."""

import json
import os
import time

import pytest

from cudacanary.history.kept.saver import free_for_absent_machines
from cudacanary.inventory.nvidia.kernel import nvidia_devices
from cudacanary.system import host as machine_name
from cudacanary.system.files.folders import Folders, user_folders
from cudacanary.system.host import this_host
from support.namespace import in_a_namespace
from support.tools import CUDACANARY, run, valid_report, wait_for


@pytest.fixture
def login_node(user):
    """The command that runs another on a machine that has no GPU."""
    (user.folder / "id").write_text("0123456789abcdef" * 2)
    script = f"hostname login1; [ ! -e /etc/machine-id ] || mount --bind {user.folder}/id /etc/machine-id"
    unshare, *rest = in_a_namespace(script)
    return [unshare, "--uts", *rest]


def without_gpu(user):
    user.variables.pop("LD_LIBRARY_PATH")
    (user.home / ".bash_profile").write_text("")


def on(node, user, *words):
    return valid_report(run([*node, *CUDACANARY, *words, "--json"], env=user.variables).stdout)


def test_a_login_node_is_not_broken_but_knows_which_packages_worked(user, ml, gpu, login_node):
    assert user.check(ml)["status"] == "ok"
    without_gpu(user)
    ml.install("six")
    (report,) = on(login_node, user, "check", ml.prefix)["environments"]
    assert report["status"] == "unverified"
    assert [change["what"] for change in report["changes"]] == ["LD_LIBRARY_PATH", "six"]  # and not the driver
    assert [finding["id"] for finding in user.check(ml)["findings"]] == ["driver-missing"]


def test_a_node_without_a_gpu_leaves_the_first_releases_history_to_the_gpu_node(user, ml, gpu, monkeypatch):
    if nvidia_devices(this_host()):
        pytest.skip("this machine has a real GPU")
    user.check(ml)
    (user.state / "machine").unlink()
    monkeypatch.setenv("CUDACANARY_HOME", str(user.state))
    assert user_folders().state == user.state
    monkeypatch.setattr(machine_name, "is_remote", lambda path: True)
    assert user_folders().top == user.state


def test_each_machine_runs_its_own_agent(user, ml, gpu, login_node):
    first = user.start_agent(ml.prefix, "--no-tray")
    user.wait_for_status("ok")
    published = (user.state / "status.json").read_text()
    second = user.start_agent(ml.prefix, "--no-tray", under=login_node)
    (user.state / "status.json").write_text(published)  # which start_agent took for a stale one
    (file,) = wait_for(lambda: list(user.state.glob("machines/*/status.json")))
    assert json.loads(file.read_text())["agent"]["pid"] == on(login_node, user, "status")["agent"]["pid"] == second.pid
    assert user.status()["agent"]["pid"] == first.pid


@pytest.mark.parametrize(("is_remote", "count"), [(True, 2), (False, 1)], ids=["cluster", "renamed laptop"])
def test_a_host_name_tells_machines_of_one_id_apart_only_on_a_network_drive(monkeypatch, tmp_path, is_remote, count):
    monkeypatch.setattr(machine_name, "is_remote", lambda path: is_remote)
    monkeypatch.setattr(machine_name, "in_container", lambda: True)
    names = set()
    for host in ("node1", "node2"):
        monkeypatch.setattr("platform.node", lambda host=host: host)
        names.add(machine_name.machine_name(tmp_path))
    assert len(names) == count


def test_what_a_vanished_machine_kept_is_freed_after_a_month(user, ml):
    user.run("save", ml.prefix, "--no-probe")
    successor = Folders(user.state, user.state / "machines/new", "new", user.state)
    free_for_absent_machines(successor)
    assert list(user.state.glob(".kept/*"))
    for path in user.state.iterdir():
        os.utime(path, (time.time() - 31 * 86400,) * 2)
    free_for_absent_machines(successor)
    assert (list(user.state.glob(".kept/*")), (user.state / "history.sqlite3").exists()) == ([], True)
