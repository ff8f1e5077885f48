"""The icon and its menu on real panels, with real clicks."""

import contextlib
import itertools
import signal
import threading

import pytest

from cudacanary.desktop.linux.xembed import open_xembed_icon
from support.desktop import Processes
from support.tools import wait_for


@pytest.fixture
def follow(user, page):
    """Shows in the browser the next page that it has been given, and returns that."""
    opened, seen = user.stand_in_for("browser"), itertools.count()
    user.variables["BROWSER"] = "browser"

    def follow():
        number = next(seen)
        page.browser.get(wait_for(lambda: opened()[number:])[0])
        return page

    return follow


def start(user, *words):
    agent = user.start_agent(*words)
    user.wait_for_status("ok", "unverified")
    return agent


def test_the_alert_and_the_menu_lead_to_the_page_which_asks_and_mends(user, ml, gpu, desktop, panel, follow):
    start(user, ml.prefix)
    ml.install("nvidia-nccl-cu12==2.21.5")
    desktop.click_alert()
    follow().shows("ml is broken", "h1")
    user.wait_until_idle()  # a menu that changes under the pointer loses the click
    desktop.click_menu_item("✗ ml: broken", "Fix it…")
    follow().agree()
    user.wait_for_status("ok")
    assert ml.works()


@pytest.mark.full
def test_the_alerts_button_starts_the_undo(user, ml, desktop, panel, follow):
    start(user, ml.prefix)
    ml.install("nvidia-nccl-cu12==2.21.5")
    user.wait_for_status("broken")
    desktop.choose_in_alert()
    page = follow()
    page.shows("Undo that?")
    page.agree()
    user.wait_for_status("unverified")
    assert ml.works()


@pytest.mark.full
def test_each_menu_item_does_its_job(user, ml, gpu, desktop, panel, follow):
    user.copy_of(ml.prefix, "home/cloned/.venv")
    user.variables["XDG_CURRENT_DESKTOP"] = "XFCE"
    agent = start(user)
    wait_for(lambda: "? cloned: unverified" in desktop.menu())
    assert list(desktop.menu()) == [
        *("NVIDIA Stand-in, driver 580.95.05", "? cloned: unverified"),
        *("Open cudacanary", "Explain an error…", "Check now", "Pause", "Start at login", "Settings", "Quit"),
    ]
    desktop.click_menu_item("? cloned: unverified", "Run tests here")
    wait_for(lambda: desktop.icon_colour() == "green")

    with user.rescan():
        desktop.click_menu_item("Check now")
    follow().shows("cloned works on the GPU", "h1")
    for item, tooltip in (("Pause", "Paused"), ("Resume", "cloned works on the GPU. Tested: imports")):
        desktop.click_menu_item(item)
        wait_for(lambda tooltip=tooltip: desktop.tooltip() == tooltip)
    for item, heading in {"Open cudacanary": "cloned", "Explain an error…": "Explain", "Settings": "Settings"}.items():
        desktop.click_menu_item(item)
        follow().shows(heading, "h1")
    for exists in (True, False):
        desktop.click_menu_item("Start at login")
        wait_for(lambda exists=exists: (user.home / ".config/autostart/cudacanary.desktop").exists() == exists)
        wait_for(lambda exists=exists: desktop.is_ticked("Start at login") == exists)
    desktop.click_menu_item("Quit")
    assert agent.wait(10) == 0


@pytest.mark.full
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


def test_without_a_modern_panel_the_icon_docks_in_an_xembed_tray(user, ml, gpu, desktop, follow):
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
    follow().shows("ml is broken", "h1")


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
