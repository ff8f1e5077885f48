"""The Windows installer, built from the checkout and run under Wine for a user whose Windows is in Chinese."""

import contextlib
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import installer
from support.tools import CACHE, wait_for
from support.wine import chinese_system, fresh_machine

USER = "小明 王"
WINDOWS = r"HKCU\Software\Microsoft\Windows\CurrentVersion"
ENTRY, RUN = rf"{WINDOWS}\Uninstall\cudacanary", rf"{WINDOWS}\Run"
# Longer than a string of NSIS's.
PATH = [r"%CUDA_PATH%\bin", r"C:\stand-ins\5", *(rf"C:\tools\program number {n}\bin" for n in range(40))]
# What a user of an old Python may have set.
OLD_PYTHON = {"PYTHONHOME": r"C:\py36", "PYTHONPATH": r"C:\py36\Lib"}


@pytest.fixture
def wine():
    """Its only Python is 3.6, with a tensorflow-gpu 1.2.1 that works."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=CACHE) as folder,
        contextlib.closing(fresh_machine(Path(folder), USER=USER, CUDACANARY_HOME="", **chinese_system())) as wine,
    ):
        for name in ("py311", "agent", "stand-ins/6"):
            shutil.rmtree(wine.drive / name)
        wine.state = wine.drive / "users" / USER / "AppData/Local/cudacanary"
        wine.always_show_a_taskbar()
        wine.must("reg", "add", r"HKCU\Environment", "/f", "/v", "CUDA_PATH", "/d", r"C:\cuda\v8.0")
        wine.store_path(*PATH)
        yield wine


def test_install_alert_upgrade_undo_and_uninstall(wine):
    profile, scratch = wine.drive / "users" / USER, wine.drive.parents[1]
    home, python = profile / "AppData/Local/Programs/cudacanary", wine.drive / "tf/Scripts/python.exe"
    shortcut = profile / "AppData/Roaming/Microsoft/Windows/Start Menu/Programs/cudacanary.lnk"
    users_site = profile / "AppData/Roaming/Python/Python311/site-packages"
    users_site.mkdir(parents=True)
    (users_site / "click.py").write_text("raise SystemExit(9)")
    before = {path for path in profile.rglob("*") if path.is_file()}

    def in_terminal(*words, **variables):
        """Wine gives a program no stored PATH that is this long."""
        path = wine.stored(r"HKCU\Environment")["Path"][1].replace("%CUDA_PATH%", r"C:\cuda\v8.0")
        return wine.must(*words, WINEPATH=path, **variables)

    def cudacanary(*words):
        return in_terminal("cmd", "/c", "cudacanary", *words, PYTHONIOENCODING="utf-8", **OLD_PYTHON)

    def agents_pid():
        return wine.wait_for_status("unverified", "broken")["agent"]["pid"]

    assert wine.launch(installer.build(scratch / "cudacanary-setup.exe"), "/S", **OLD_PYTHON).wait(300) == 0
    with_command = ("REG_EXPAND_SZ", ";".join([*PATH, wine.windows_path(home / "bin")]))
    assert wine.stored(r"HKCU\Environment")["Path"] == with_command
    assert [file.name for file in (home / "bin").iterdir()] == ["cudacanary.exe"]
    assert "pythonw.exe" in wine.stored(RUN)["cudacanary"][1]
    assert all(list(home.glob(f"licences/{name}-*/*")) for name in ("python", "openssl", "pystray", "apprise"))
    assert "Software\\Python" not in wine.registry()
    (wine.state / "config.toml").write_text("keep_gb = 5")
    # The extras are there, and no folder of its own has crept into the PATH that it hands on.
    extras = "import apprise, os, prometheus_client, ssl; print(os.environ['PATH'].count('cudacanary'))"
    assert in_terminal(home / "runtime/python.exe", "-c", extras).strip() == "1"

    wine.wait_for_status("unverified")
    offline = {"PIP_NO_INDEX": "1", "PIP_NO_DEPS": "1", "PIP_COMPILE": "0", "PIP_FIND_LINKS": r"C:\wheels"}
    wine.must(python, "-m", "pip", "install", "--upgrade", "tensorflow-gpu", **offline)
    wait_for(wine.shows_a_balloon, 60)
    (alert,) = wait_for(wine.alerts)
    assert "cudnn64_6.dll" in alert
    # The command in an alert, with the folder on PATH and without it.
    typed = (
        "from cudacanary.system.processes.own_process import as_typed; print(*as_typed(), *as_typed(path=''), sep='|')"
    )
    short, whole = in_terminal(home / "runtime/python.exe", "-Xutf8", "-c", typed).strip().lower().split("|")
    assert (short, whole) == ("cudacanary", wine.windows_path(home / "bin/cudacanary.exe").lower())

    first_agent = agents_pid()
    cudacanary("service", "uninstall", "--no-stop")  # as the menu's "Start at login" does
    later = installer.later_version(home, scratch / "later", "9.1", without="prometheus_client*")
    (home / "runtime/notes.txt").write_text("the user's own")
    assert wine.launch(later, "/S").wait(300) == 0
    wait_for(lambda: agents_pid() != first_agent, 120)
    assert wine.alerts() == [alert]
    assert not list(home.rglob("prometheus_client*"))
    assert wine.stored(ENTRY)["DisplayVersion"][1] == "9.1"
    assert wine.stored(r"HKCU\Environment")["Path"] == with_command
    assert "cudacanary" not in wine.stored(RUN)

    assert re.search("[一-鿿]", cudacanary("undo", r"C:\tf", "--yes", "--no-probe")), "it is not in Chinese"
    in_terminal(python, "-c", "import tensorflow")

    cudacanary("stop")
    wine.launch("start", shortcut)
    wait_for(lambda: (wine.state / "agent.log").read_text().count(" started;") == 3, 120)
    cudacanary("service", "install", "--no-start")

    hold = "import os, sys; os.mkdir(r'C:\\held'); sys.stdin.read()"
    command = wine.launch(home / "runtime/python.exe", "-c", hold, stdin=subprocess.PIPE)
    wait_for((wine.drive / "held").exists, 60)
    assert wine.launch(later, "/S").wait(300) == 3, "a command that is running must not lose its files"
    command.communicate(timeout=60)

    wine.launch(home / "uninstall.exe", "/S")  # it carries on in a copy of itself
    wait_for(lambda: not (home / "uninstall.exe").exists(), 300)
    wait_for(lambda: not wine.stored(ENTRY), 60)
    assert {path for path in profile.rglob("*") if path.is_file()} - before == {
        wine.state / "config.toml",
        wine.state / "history.sqlite3",
        home / "runtime/notes.txt",
    }
    assert sorted(home.rglob("*")) == [home / "runtime", home / "runtime/notes.txt"]
    assert wine.stored(r"HKCU\Environment")["Path"] == ("REG_EXPAND_SZ", ";".join(PATH))
    assert "cudacanary" not in wine.registry()


def test_the_build_fails_on_a_string_without_its_chinese(tmp_path):
    for part in ("service/installer", "icons"):
        shutil.copytree(installer.CHECKOUT / part, tmp_path / part)
    (tmp_path / "files").mkdir()
    text = tmp_path / "service/installer/text.nsh"
    text.write_text(
        re.sub(r"!insertmacro Text Starting .*\n.*\n.*", 'LangString Starting ${LANG_ENGLISH} "Go"', text.read_text())
    )
    done = installer.compile_setup(tmp_path / "files", "1.0", tmp_path)
    assert done.returncode
    assert '"Starting" is not set in language table of language SimpChinese' in done.stdout + done.stderr
