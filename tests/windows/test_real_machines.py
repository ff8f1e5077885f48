"""What only a real Windows machine does, with stand-ins for the calls that would show it."""

import itertools
import os
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from cudacanary.cli.commands import service
from cudacanary.desktop import launch
from cudacanary.diagnosis import pipeline
from cudacanary.discovery import managers
from cudacanary.discovery.search import Memory, discover
from cudacanary.errors import CanaryError
from cudacanary.installers import activity
from cudacanary.installers.activity import running_installers
from cudacanary.installers.tools import conda_named
from cudacanary.inventory.environment.locate import locate
from cudacanary.inventory.inventory import take_inventory
from cudacanary.messages import verbatim
from cudacanary.model.baselines import Baselines
from cudacanary.model.policy import Policy
from cudacanary.monitor import scan
from cudacanary.repair.trials import trial_copy
from cudacanary.system.files import folders
from cudacanary.system.host import Host
from cudacanary.system.processes import children
from cudacanary.system.settings import Settings
from support.mingw import dll
from support.toy_pc import Pc, tensorflow1, write

FILES_ONLY = Policy(may_run_code=False, no_probe_because=verbatim("not asked for"))


@pytest.fixture
def pc(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDACANARY_HOME", str(tmp_path / "a long way/to the/state folder"))
    return Pc(tmp_path)


@pytest.fixture
def host(pc):
    return Host("windows", "AMD64", pc.root)


@pytest.fixture
def tf(pc):
    prefix = pc.python("Python36")
    tensorflow1(prefix, "1.2.1")
    return prefix


def found(pc, host):
    return [known.prefix for known in discover(host, [pc.variables], Settings(search_home=False), Memory()).wanted]


@pytest.mark.parametrize(
    ("program", "holds_back"),
    [
        (r"C:\Windows\System32\drvinst.exe", True),
        (r"C:\NVIDIA\DisplayDriver\580.88\setup.exe", True),
        (r"C:\Games\setup.exe", False),
    ],
)
def test_no_scan_runs_during_a_driver_update(monkeypatch, program, holds_back):
    process = SimpleNamespace(name=lambda: program.rpartition("\\")[2], exe=lambda: program)
    monkeypatch.setattr(psutil, "process_iter", lambda: [process])
    assert any(each.touches(Path("/any")) for each in running_installers()) == holds_back


@pytest.mark.parametrize(("system", "holds_back"), [("win32", True), ("linux", False)])
def test_no_scan_runs_beside_an_install_elsewhere_that_may_share_its_files(monkeypatch, system, holds_back):
    monkeypatch.setattr(activity, "sys", SimpleNamespace(platform=system))
    install = activity.Activity("uv", (Path("/other"),))
    assert (install.touches(Path("/ml")), install.writes_in(Path("/ml"))) == (holds_back, False)


@pytest.mark.parametrize("may_leave", [True, False])
def test_the_agent_leaves_the_job_of_an_ssh_session_if_it_may(monkeypatch, may_leave):
    breakaway, no_window = 0x01000000, 0x08000000

    def popen(argv, creationflags, **options):
        if creationflags & breakaway and not may_leave:
            raise PermissionError(5, "Access is denied")
        return creationflags

    monkeypatch.setattr(launch, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(launch, "hidden_child_options", lambda: {"creationflags": no_window})
    monkeypatch.setattr(
        launch, "subprocess", SimpleNamespace(Popen=popen, DEVNULL=0, CREATE_BREAKAWAY_FROM_JOB=breakaway)
    )
    assert launch.start_detached(["agent"]) == no_window | breakaway * may_leave


def test_the_run_keys_command_ends_at_once_so_that_no_console_stays_open(user):
    assert user.run("run", "--detach", "--no-tray").returncode == 0
    try:
        assert user.wait_until_idle()["agent"]["running"]
    finally:
        user.run("stop")


def test_an_hours_sleep_during_a_test_is_no_hang(monkeypatch, tmp_path):
    looks, woken = itertools.count(), tmp_path / "woken"

    def clock():
        if (look := next(looks)) == 3:
            woken.touch()
        return look / 20 + 3600 * (look > 0)

    monkeypatch.setattr(children, "time", SimpleNamespace(monotonic=clock))
    argv = ["sh", "-c", f"until [ -e {woken} ]; do sleep 0.01; done"]
    assert children.run_child(argv, 180, variables=os.environ).status == 0


def test_a_copy_for_try_gets_a_short_path_even_on_another_drive(pc, monkeypatch):
    home, deep = pc.root / "me", pc.root / "D/a project that lies deep in its drive/.venv"
    for folder in (home, deep):
        folder.mkdir(parents=True)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setattr(trial_copy, "sys", SimpleNamespace(platform="win32"))
    on_d, stat = {deep, deep.parent}, Path.stat
    monkeypatch.setattr(Path, "stat", lambda p, **more: SimpleNamespace(st_dev=-1) if p in on_d else stat(p, **more))
    with trial_copy.scratch_folder(folders.user_folders(), deep) as folder:
        assert folder.parent == home


def test_a_log_in_system32_is_no_change_and_a_dll_is(pc, host, tf):
    os.utime(pc.system32, (0, 0))
    footprint = pipeline.diagnose(locate(tf), pc.variables, host, Baselines(), FILES_ONLY).footprint
    write(pc.system32 / "PerfStringBackup.INI")
    assert not footprint.moved()
    dll(pc.system32 / "cudnn64_5.dll")
    os.utime(pc.system32, (1, 1))
    assert footprint.moved()


def test_the_agent_never_looks_at_a_share_on_path(pc, host, tf, monkeypatch):
    share = pc.root / "share"
    tensorflow1(pc.python("share/Python36"), "1.2.1")
    pc.path(pc.toolkit("8.0", share / "cuda"), pc.cudnn(5110, 8000, "share/cudnn"), share / "Python36", tf)
    for module in (scan, managers):
        monkeypatch.setattr(module, "is_on_a_share", lambda path: path.is_relative_to(share))
    monkeypatch.setattr("cudacanary.system.host.this_host", lambda: host)
    diagnosis = scan._scan(scan.ScanRequest(str(tf), pc.variables, Baselines(), FILES_ONLY, 0))
    assert "cudnn64_5.dll" in diagnosis.snapshot.libraries
    assert not [path for path in diagnosis.footprint.stamps if path.startswith(str(share))]
    assert found(pc, host) == [tf]


def test_folders_get_no_mode_that_locks_the_user_out(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert runpy.run_path(folders.__file__)["PRIVATE"] != 0o700
    package = Path(folders.__file__).parents[1]
    assert [file.name for file in package.rglob("*.py") if "0o700" in file.read_text()] == ["folders.py"]


def test_the_stores_python_is_sent_to_the_installer(pc, monkeypatch):
    monkeypatch.setattr(sys, "base_prefix", r"C:\Program Files\WindowsApps\PythonSoftwareFoundation.Python.3.12")
    monkeypatch.setattr(service, "entries", lambda: pytest.fail("it went on to install"))
    with pytest.raises(CanaryError, match="Store"):
        service.install(systemd=False, start=False)


@pytest.mark.parametrize("is_on_path", [True, False])
def test_conda_is_its_program_and_never_its_batch_file(pc, host, is_on_path):
    base, prefix = pc.root / "miniconda3", pc.python("miniconda3/envs/ml")
    for name in ("condabin/conda.bat", "Scripts/conda.exe"):
        write(base / name)
    pc.path(*[base / "condabin"] * is_on_path)
    inventory = take_inventory(locate(prefix), pc.variables, host, run_scripts=False)
    assert conda_named("conda", inventory) == str(base / "Scripts/conda.exe")


def test_an_online_only_environment_is_neither_found_nor_read(pc, host, tf, monkeypatch):
    pc.path(tf)
    assert found(pc, host) == [tf]
    stat, in_the_cloud = Path.stat, SimpleNamespace(st_file_attributes=0x400000)
    monkeypatch.setattr(Path, "stat", lambda p, **more: in_the_cloud if p == tf / "python.exe" else stat(p, **more))
    assert found(pc, host) == []
    (note,) = scan._scan(scan.ScanRequest(str(tf), pc.variables, Baselines(), FILES_ONLY, 0)).report.findings
    assert note.kind == "environment-away"
