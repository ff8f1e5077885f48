"""Starting at login on Linux, through the tools that a real session uses."""

import shlex
import shutil
import site

import psutil
import pytest

from cudacanary.desktop.launch import has_own_session
from cudacanary.inventory.nvidia.kernel import Kernel
from cudacanary.system.files.disk import Disk
from cudacanary.system.host import Host
from support.tools import must, require, run, wait_for

pytestmark = pytest.mark.full

FOLDERS = ["plain", "my 环境 (gpu)", 'it\'s 100% "$odd" a=b']


@pytest.fixture(params=FOLDERS, ids=["plain", "Chinese and spaces", "quotes and signs"])
def installed(user, request):
    """cudacanary in a venv at that path. Returns a function that runs it."""
    venv = user.new_venv(request.param, "--without-pip")
    (venv.site / "parent.pth").write_text(
        "".join(f"import site; site.addsitedir({p!r})\n" for p in site.getsitepackages())
    )

    def cudacanary(*words):
        done = run([venv.python, "-m", "cudacanary", *words], env=user.variables)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    cudacanary.venv = venv
    yield cudacanary
    user.run("stop")


def files_of(user):
    return sorted(str(path.relative_to(user.folder)) for top in (user.home, user.state) for path in top.rglob("*"))


def test_the_autostart_entry_is_valid_and_starts_the_agent(user, installed):
    require("desktop-file-validate", "dex", "gio")
    user.variables["XDG_CURRENT_DESKTOP"] = "XFCE"
    entry = user.home / ".config/autostart/cudacanary.desktop"
    installed("service", "install", "--no-start")
    assert must(["desktop-file-validate", entry]) == ""
    assert "starts at login" in installed("service", "status")
    assert user.status()["agent"]["running"] is False
    session = {name: value for name, value in user.variables.items() if name != "CUDACANARY_HOME"}
    launchers = [["gio", "launch", entry], ["dex", "-a", "-s", entry.parent]]
    for launcher in launchers[: 1 if "%" in str(installed.venv.prefix) else 2]:  # dex does not undo every escape
        must(["sh", "-c", '"$@" >/dev/null 2>&1', "sh", *launcher], env=session)
        parent = psutil.Process(wait_for(user.published)["agent"]["pid"]).parent()
        assert parent.cmdline()[1].endswith("keep-running.sh")
        user.run("stop")


def test_without_a_desktop_the_entry_is_a_unit_that_systemd_accepts(user, installed):
    require("systemd-analyze")
    installed("service", "install", "--no-start")
    units = user.home / ".config/systemd/user"
    variables = user.variables | {"XDG_RUNTIME_DIR": str(user.folder)}
    done = run(
        ["systemd-analyze", "--user", "verify", "--recursive-errors=no", units / "cudacanary.service"], env=variables
    )
    assert (done.returncode, "cudacanary" in done.stderr) == (0, False), done.stderr
    assert (units / "default.target.wants/cudacanary.service").resolve() == units / "cudacanary.service"
    assert "a systemd user unit" in installed("service", "status")


@pytest.mark.parametrize("installed", FOLDERS[:1], indirect=True)
@pytest.mark.parametrize("flags", [[], ["--systemd"]], ids=["autostart", "systemd"])
def test_install_and_uninstall_can_be_repeated_and_leave_only_settings_and_history(user, ml, installed, flags):
    user.variables["XDG_CURRENT_DESKTOP"] = "XFCE"
    user.run("add", ml.prefix)
    user.check(ml, "--no-probe")
    (user.home / ".config").mkdir()
    before = [name for name in files_of(user) if "requests" not in name]
    installed("service", "install", "--no-start", *({"--systemd"} - set(flags)))
    pids = []
    for _ in range(2):
        installed("service", "install", *flags)
        pids.append(user.wait_for_status("unverified")["agent"]["pid"])
    assert pids[0] == pids[1]
    assert installed("service", "status").count("starts at login") == 1
    for _ in range(2):
        installed("service", "uninstall")
        assert files_of(user) == before
    assert "The agent is not running" in installed("service", "status")


@pytest.mark.parametrize("installed", FOLDERS[1:2], indirect=True, ids=["Chinese and spaces"])
@pytest.mark.parametrize("flags", [[], ["--systemd"]], ids=["autostart", "systemd"])
def test_status_notices_a_removed_install(user, installed, flags):
    user.variables["XDG_CURRENT_DESKTOP"] = "XFCE"
    installed("service", "install", "--no-start", *flags)
    for remove in ((installed.venv.site / "parent.pth").unlink, lambda: shutil.rmtree(installed.venv.prefix)):
        remove()
        done = user.run("service", "status")
        assert (done.returncode, f"starts {installed.venv.python}, where" in done.stdout) == (1, True)
    user.run("service", "install", "--no-start", *flags)
    assert user.run("service", "status").returncode == 0


@pytest.mark.parametrize("installed", FOLDERS[:1], indirect=True)
def test_a_display_without_a_session_gets_the_unit(user, installed):
    user.variables["DISPLAY"] = "localhost:10.0"  # as `ssh -X` and WSL give
    assert "a systemd user unit" in installed("service", "install", "--no-start")


def test_wsl_has_no_session_whatever_its_variables_say(linux, monkeypatch):
    monkeypatch.setenv("XDG_CURRENT_DESKTOP", "GNOME")
    kernel = Kernel(Host("linux", "x86_64", linux.root), Disk())
    assert has_own_session(kernel)
    linux.write("proc/sys/kernel/osrelease", "5.15.167.4-microsoft-standard-WSL2")
    assert not has_own_session(kernel)


@pytest.mark.parametrize("installed", FOLDERS[:1], indirect=True)
@pytest.mark.parametrize("desktop", ["sway", "Hyprland"])
def test_a_desktop_that_ignores_autostart_entries_gets_the_unit(user, installed, desktop):
    user.variables["XDG_CURRENT_DESKTOP"] = "ubuntu:GNOME"
    assert "an autostart entry" in installed("service", "install", "--no-start")
    user.variables["XDG_CURRENT_DESKTOP"] = desktop
    assert "an autostart entry" in installed("service", "install", "--no-start")  # no systemd answers
    asked = user.stand_in_for("systemctl", status=3)
    assert "This desktop may not start" in installed("service", "status")
    assert "a systemd user unit" in installed("service", "install", "--no-start")
    user.stand_in_for("systemctl")  # it says that every unit is active, as under uwsm
    assert "an autostart entry" in installed("service", "install", "--no-start")
    assert "--user is-active xdg-desktop-autostart.target" in asked()


@pytest.mark.parametrize("installed", FOLDERS[:1], indirect=True)
def test_the_unit_gives_up_only_on_another_agent_or_on_repeated_failures(user, installed):
    installed("service", "install", "--no-start")
    lines = (user.home / ".config/systemd/user/cudacanary.service").read_text().splitlines()
    unit = dict(line.split("=", 1) for line in lines if "=" in line)
    assert unit["OOMPolicy"] == "continue"
    assert int(unit["StartLimitIntervalSec"]) > 5 * (int(unit["RestartSec"]) + 10)
    command = shlex.split(unit["ExecStart"])
    user.start_agent("--no-tray")
    user.wait_until_idle()
    assert str(run(command, env=user.variables).returncode) == unit["RestartPreventExitStatus"]
    assert str(run([*command, "no such environment"], env=user.variables).returncode) == "2"
