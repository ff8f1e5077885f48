"""The live page in real Chromium, with the running agent and real installers."""

import contextlib
import json
import os
import socket
import tomllib

import pytest
from selenium.webdriver import ActionChains, Keys

from support.browser import HOSTILE
from support.managed import TORCH, Managed
from support.pasting import traceback_of
from support.tools import wait_for
from support.toy_stack import NCCL


@pytest.fixture
def managed_index(user):
    """An index with what `advise` names for the stand-in GPU. The way to any other leads to a closed port."""
    with contextlib.closing(Managed(user, "pip")) as index, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
        for name in [name for name in user.variables if name.lower().endswith("_proxy") or name.startswith("PIP_")]:
            del user.variables[name]
        user.variables |= {"https_proxy": proxy, "PIP_CONFIG_FILE": os.devnull, "PIP_RETRIES": "1"}
        yield index


def settings_of(user):
    return tomllib.loads((user.state / "config.toml").read_text())


@pytest.fixture
def watched(user, managed):
    """A uv project that the agent watches."""
    (user.home / ".bashrc").write_text(f"export PATH={user.variables['PATH']}\n")
    user.start_agent(managed.venv.prefix, "--no-tray")
    user.wait_for_status("unverified")
    return managed


def test_from_a_breaking_upgrade_to_the_newest_that_work_by_clicks_alone(page, watched):
    page.open()
    page.shows("Nothing wrong found in speech", "h1")
    watched.upgrade_everything()
    page.shows("speech is broken", "h1")
    page.shows("hub 1.9 broke trainer 1.0", ".cause")
    assert page.text(".primary") == "Fix it…"
    page.click("Fix it…")
    page.shows("held by cudacanary: hub 1.9 broke trainer", ".job")
    assert not watched.trains()
    page.agree()
    page.shows("speech is repaired.", ".job")
    page.shows("speech shows no fault", "h1")
    watched.survives_a_sync()

    page.click("Upgrade…", ".job")
    page.shows("hub is held at 1.5, since 1.6 fails", ".job")
    assert "trial 1: the newest of everything" in page.text(".job")
    page.agree()
    page.shows("speech is upgraded.", ".job")
    assert "+ hub==1.5" not in page.text(".job")
    page.click("The installer's output")
    page.shows("+ hub==1.5", ".job")
    watched.has(hub="1.5", extra="2.0")
    watched.survives_a_sync()
    watched.do("uv pip install --no-config --upgrade hub")
    page.shows("speech is broken", "h1")
    wait_for(lambda: not page.text(".job"))  # "upgraded" is no longer the news


def test_an_undo_waits_for_its_answer_in_any_tab_and_starts_only_once(page, user, watched):
    watched.upgrade_everything()
    page.open(watched.venv.prefix)
    page.shows("Undo this upgrade…")
    user.wait_until_idle()
    twice = """const form = [...document.forms].find(each => each.innerText.startsWith("Undo"));
        const send = () => request("/run", {method: "POST", body: new URLSearchParams(new FormData(form))});
        Promise.all([send(), send()]).then(arguments[0])"""
    page.browser.execute_async_script(twice)
    page.shows("Undo that?", ".question")
    assert (len(list(user.state.glob("jobs/*/"))), "state " in page.text()) == (1, False)

    page.browser.get("about:blank")
    assert page.server.wait(30) == 0  # nothing listens while no page is open
    page.open()
    page.click("Show it")
    page.agree()
    page.shows("speech is back to how it was on", ".job")
    page.click("Close")
    watched.has(hub="1.0", extra="1.0")
    watched.survives_a_sync()

    user.wait_for_status("unverified")
    page.shows("Broken", ".timeline")
    page.click("Go back to this…")
    page.shows("hub from 1.0 to 1.9", ".job")
    page.click("No")
    page.shows("Cancelled. Nothing was changed.", ".job")
    watched.has(hub="1.0")


def test_a_running_installer_can_be_cancelled(page, user, ml):
    ml.without_pip()
    ml.install("nvidia-nccl-cu12==2.21.5")
    user.configure("read_login_shell = false")
    user.stand_in_for("uv")
    os.mkfifo(gate := user.folder / "gate")
    (user.folder / "bin/uv").write_text(f'#!/bin/sh\ncase "$*" in *dry-run*) exit; esac\necho at $TOKEN\ncat {gate}\n')
    user.variables["TOKEN"] = "hunter2hunter2"
    user.check(ml)
    page.open(ml.prefix)
    page.click("Fix it…")
    page.agree()
    page.shows("at ***", ".working")
    page.click("Cancel")
    page.shows("Interrupted, so ml may be half changed Cancelled.", ".job")
    with pytest.raises(OSError, match="No such device"):  # nobody reads it any more
        os.open(gate, os.O_WRONLY | os.O_NONBLOCK)


@pytest.mark.full
def test_a_first_run_shows_the_gpu_and_installs_what_fits_after_a_failed_download(page, user, gpu, managed_index):
    (command,) = json.loads(user.run("advise", "torch", "torchvision", "torchaudio", "--json").stdout)["commands"]
    for name, _, version in (pin.partition("==") for pin in command[4:]):
        managed_index.publish(name, version, TORCH if name == "torch" else {f"{name}.py": ""})
    page.open()
    page.shows("No GPU environment found")
    page.shows("NVIDIA Stand-in")
    page.click("Install what fits this GPU")
    page.shows("PyTorch")
    page.click("Show what fits…")
    page.shows(f"Make a new environment in {user.home}/gpu-env")
    page.agree()
    page.shows("The download failed", ".job")
    page.click("Choose a mirror")
    page.fill("package_mirror", managed_index.url)
    page.click("Save")
    page.shows("Saved.")
    page.click("Install")
    page.click("Try again")
    page.shows(f"--index-url {managed_index.url}", ".job")
    page.agree()
    page.shows("It is installed in gpu-env.", ".job")
    page.click("Environments")
    page.shows("gpu-env", "h2")


@pytest.mark.full
def test_folders_tests_settings_and_the_forum_report(page, user, ml, gpu):
    user.copy_of(ml.prefix, f"home/{HOSTILE}/.venv")
    page.open()
    page.shows(HOSTILE, "h2")
    page.click("Allow tests")
    page.click("Check now")
    page.shows("works on the GPU.", ".job")
    page.click("Report for a forum")
    page.shows("torch==2.14.1", "pre")
    assert (str(user.home) in page.text("pre"), page.text("img")) == (False, "")

    page.click("Folders")
    page.click("↑ Up")
    page.click("ml")
    page.click("Watch it")
    page.shows("ml has not been checked yet", "h1")
    page.click("Stop watching it")
    page.click("Add a folder")
    page.click("Stop ignoring it")
    page.click("Search this folder for projects")
    page.shows("Searched too")
    assert (settings_of(user)["ignore"], settings_of(user)["project_roots"]) == ([], [str(user.home)])

    page.click("Settings")
    page.fill("pytorch_mirror", "https://me:secret@example.org")
    page.click("Save")
    page.shows("holds no password", "#message")
    page.click("Nanjing University")
    page.fill("language", "zh_CN")
    page.click("Save")
    page.shows("设置", "h1")
    assert settings_of(user)["pytorch_mirror"] == "https://mirrors.nju.edu.cn/pytorch/whl"
    assert "# The format of this file." in (user.state / "config.toml").read_text()


@pytest.mark.full
def test_an_error_is_explained_and_mended_with_the_keyboard_alone(page, user, ml):
    def press(label):
        def is_focused():
            ActionChains(page.browser).send_keys(Keys.TAB).perform()
            return page.text(":focus") == label

        wait_for(is_focused, 60)
        ActionChains(page.browser).send_keys(Keys.ENTER).perform()

    user.run("save", ml.prefix)
    (ml.site / NCCL).unlink()
    page.open()
    press("Explain an error")
    page.field("text").send_keys(HOSTILE)
    press("Explain it")
    page.shows("Found no error in the input", ".job")
    page.fill("text", traceback_of(ml, "import torch"))
    press("Explain it")
    page.shows("The cause:", ".job")
    press("Fix it…")
    press("Yes, go ahead")
    page.shows("ml is repaired.", ".job")
    assert ml.works()


@pytest.mark.full
def test_every_screen_fits_a_narrow_window(page, user, ml, gpu):
    user.run("save", ml.prefix)
    ml.install("nvidia-nccl-cu12==2.21.5")
    user.run("add", ml.prefix)
    user.check(ml)
    size = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    page.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    page.open(ml.prefix)
    page.shows("Undo this upgrade…")  # also without the agent
    screens = {"Report for a forum": "Report", "Environments": "ml is", "Explain an error": "Explain", "Folders": "Add"}
    for label, heading in {**screens, "Install": "Install", "Settings": "Settings"}.items():
        assert page.browser.execute_script("return document.documentElement.scrollWidth <= innerWidth"), label
        page.click(label)
        page.shows(heading, "h1")
    page.browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_no_click_runs_the_code_of_an_environment_whose_tests_are_not_allowed(page, user, project):
    project.install("--no-deps", "nvidia-cudnn-cu13==9.13.0.1", "torchvision==0.27.0")
    user.configure("read_login_shell = false")  # which has no uv
    (project.site / "spy.pth").write_text(f"import os; open({str(user.folder / 'ran')!r}, 'w').close()")
    page.open(project.prefix)
    page.click("Check now")
    page.shows("work is broken.", ".job")
    page.shows("torchvision", ".finding + .finding")
    page.click("Fix it…")
    page.click("No")
    page.shows("Nothing was changed")
    page.browser.execute_script("location.hash = '/explain'")
    page.fill("text", "ModuleNotFoundError: No module named 'cv2'")
    page.fill("environment", json.dumps(str(project.prefix)))
    page.click("Explain it")
    page.click("Install it…")
    page.shows("which you have not allowed so far", ".question")
    page.click("No")
    page.shows("Cancelled.")
    assert not (user.folder / "ran").exists()
