"""The icon and its menu on real panels, with real clicks."""

import contextlib
import signal
import threading
from pathlib import Path
from urllib.request import url2pathname

import psutil
import pytest

from cudacanary.desktop.linux.xembed import open_xembed_icon
from support.desktop import Processes
from support.tools import require, wait_for


@pytest.fixture
def pages(user):
    """The text of each page that the browser has been given."""
    opened = user.stand_in_for("browser")
    user.variables["BROWSER"] = "browser"
    return lambda: [Path(url2pathname(address.removeprefix("file://"))).read_text() for address in opened()]


def start(user, *words):
    agent = user.start_agent(*words)
    user.wait_for_status("ok", "unverified")
    return agent


def test_a_click_on_the_alert_or_on_show_the_fix_opens_the_page(user, ml, gpu, desktop, panel, pages):
    start(user, ml.prefix)
    ml.install("nvidia-nccl-cu12==2.21.5")
    desktop.click_alert()
    assert "pip uninstall -y nvidia-nccl-cu12" in wait_for(pages)[0]
    user.wait_until_idle()  # a menu that changes under the pointer loses the click
    desktop.click_menu_item("✗ ml: broken", "Show the fix")
    assert "ml is broken" in wait_for(lambda: pages()[1:])[0]


@pytest.mark.parametrize(
    "click",
    [
        pytest.param(lambda desktop: desktop.click_menu_item("✗ ml: broken", "Fix it…"), id="fix"),
        pytest.param(lambda desktop: desktop.click_menu_item("✗ ml: broken", "Undo this upgrade…"), id="undo"),
        pytest.param(lambda desktop: desktop.choose_in_alert(), id="undo in the alert"),
    ],
)
def test_a_click_opens_a_terminal_that_asks_and_mends(user, ml, desktop, panel, click):
    require("xterm")
    start(user, ml.prefix)
    ml.install("nvidia-nccl-cu12==2.21.5")
    user.wait_for_status("broken")
    wait_for(lambda: "✗ ml: broken" in desktop.menu())
    click(desktop)
    window = wait_for(lambda: desktop.window("xterm"))
    terminal = psutil.Process(int(desktop.ask("xdotool", "getwindowpid", window)))
    wait_for(lambda: any("python" in child.name() for child in terminal.children()))  # keys now wait for its question
    desktop.ask("xdotool", "mousemove", "--sync", "--window", window, 300, 200, "key", "y", "Return")
    user.wait_for_status("unverified")
    assert ml.works()


def test_each_menu_item_does_its_job(user, ml, gpu, desktop, panel, pages):
    edited = user.stand_in_for("xdg-open")
    user.copy_of(ml.prefix, "home/cloned/.venv")
    user.variables["XDG_CURRENT_DESKTOP"] = "XFCE"
    agent = start(user)
    wait_for(lambda: "? cloned: unverified" in desktop.menu())
    assert list(desktop.menu()) == [
        *("NVIDIA Stand-in, driver 580.95.05", "? cloned: unverified"),
        *("Check now", "Pause", "Open report", "Start at login", "Settings", "Quit"),
    ]
    desktop.click_menu_item("? cloned: unverified", "Run tests here")
    wait_for(lambda: desktop.icon_colour() == "green")

    with user.rescan():
        desktop.click_menu_item("Check now")
    for item, tooltip in (("Pause", "Paused"), ("Resume", "cloned works on the GPU")):
        desktop.click_menu_item(item)
        wait_for(lambda tooltip=tooltip: desktop.tooltip() == tooltip)
    desktop.click_menu_item("Open report")
    assert "cloned works on the GPU" in wait_for(pages)[0]
    for exists in (True, False):
        desktop.click_menu_item("Start at login")
        wait_for(lambda exists=exists: (user.home / ".config/autostart/cudacanary.desktop").exists() == exists)
        wait_for(lambda exists=exists: desktop.is_ticked("Start at login") == exists)
    desktop.click_menu_item("Settings")
    assert wait_for(edited) == [str(user.state / "config.toml")]
    desktop.click_menu_item("Quit")
    assert agent.wait(10) == 0


def test_the_icon_waits_for_a_panel_and_returns_with_it_and_the_bus(user, ml, gpu, desktop):
    start(user, ml.prefix)
    desktop.start("xfconfd", "panel")
    for parts in (["panel"], ["bus", "xfconfd", "panel"]):
        wait_for(lambda: desktop.icon_colour() == "green")
        for part in reversed(parts):
            desktop.stop(part)
        wait_for(lambda: desktop.icon_colour() is None)
        desktop.start(*parts)
    wait_for(lambda: desktop.icon_colour() == "green" and desktop.tooltip())
    wait_for(lambda: len(desktop.screenshot((36, 2, 64, 30)).getcolors(999)) == 1)  # and no XEmbed twin beside it


def test_without_a_modern_panel_the_icon_docks_in_an_xembed_tray(user, ml, gpu, desktop, pages):
    start(user, ml.prefix)
    for _ in range(2):
        desktop.start("trayer")
        wait_for(lambda: desktop.icon_colour() == "green")
        desktop.stop("trayer")
        wait_for(lambda: desktop.icon_colour() is None)
    desktop.start("trayer")
    ml.uninstall("nvidia-nccl-cu13")
    wait_for(lambda: desktop.icon_colour() == "red")
    desktop.click(12, 16)
    assert "ml is broken" in wait_for(pages)[0]


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_display_that_freezes_and_dies_holds_nobody_up(monkeypatch):
    with contextlib.closing(Processes()) as processes:
        monkeypatch.setenv("DISPLAY", processes.start_display("100x100"))
        icon = open_xembed_icon(None, print)
        processes.signal("display", signal.SIGSTOP)

        def use():
            icon.set_wanted(True)
            for _ in range(10_000):
                icon.draw()

        caller = threading.Thread(target=use, daemon=True)
        caller.start()
        caller.join(20)
        held_up = caller.is_alive()
        processes.signal("display", signal.SIGCONT)
    assert not held_up
    wait_for(lambda: not icon.alive)
    use()
