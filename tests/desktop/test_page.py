"""The saved report in a real browser, and the Markdown for a bug report."""

import pytest
from selenium.webdriver.common.by import By

from support.browser import HOSTILE
from support.tools import wait_for


@pytest.fixture
def broken(user, ml, gpu):
    environment = user.copy_of(ml.prefix, f"home/{HOSTILE}")
    user.check(environment)
    environment.install("--no-deps", "nvidia-cudnn-cu13==9.13.0.1")
    return environment


def show(browser, user, *words):
    user.run("report", *words, "--output", user.folder / "page.html")
    browser.get((user.folder / "page.html").as_uri())
    assert browser.get_log("browser") == []


def texts(browser, selector):
    return [" ".join(element.text.split()) for element in browser.find_elements(By.CSS_SELECTOR, selector)]


def test_the_page_leads_with_the_verdict_the_cause_and_a_fix_that_copies(browser, user, broken):
    show(browser, user, broken.prefix)
    assert texts(browser, "h1, h3, h4") == [
        f"{HOSTILE} is broken",
        "torch 2.14.1 needs nvidia-cudnn-cu13 9.24.0.1, but 9.13.0.1 is installed",
        *("Changed since it last worked", "The stack", "Timeline"),
    ]
    assert texts(browser, ".commands pre")[1].endswith(f"cudacanary fix '{broken.prefix}'")
    assert texts(browser, ".stack .error") == ["cuDNN 9.13.0 ✗ breaks here"]
    assert texts(browser, ".libraries .error > *")[:3] == ["✗ cuDNN", "9.24.0.1", "9.13.0"]
    assert texts(browser, ".timeline b") == ["Broken", "Works"]
    assert browser.find_elements(By.CSS_SELECTOR, "img, [src], [href^=http]") == []

    browser.execute_cdp_cmd("Browser.grantPermissions", {"permissions": ["clipboardReadWrite"]})
    button = browser.find_element(By.TAG_NAME, "button")
    button.click()
    wait_for(lambda: button.text == "Copied")
    pasted = browser.execute_async_script("navigator.clipboard.readText().then(arguments[0])")
    assert pasted == f"'{broken.python}' -m pip install nvidia-cudnn-cu13==9.24.0.1"


def test_the_page_follows_the_colour_scheme_and_fits_a_narrow_window(browser, user, ml, broken):
    user.run("add", ml.prefix)
    show(browser, user)
    assert texts(browser, "nav a") == [HOSTILE, "ml"]
    backgrounds = []
    for scheme in ("light", "dark"):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        backgrounds.append(browser.find_element(By.TAG_NAME, "body").value_of_css_property("background-color"))
    assert backgrounds == ["rgba(246, 247, 249, 1)", "rgba(20, 23, 27, 1)"]
    browser.set_window_size(500, 900)
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")


def test_an_empty_page_says_how_to_add_an_environment(browser, user):
    show(browser, user)
    assert "cudacanary add" in texts(browser, "nav")[0]


def test_a_browser_in_a_snap_gets_the_page_where_it_can_read_it(user, ml):
    user.stand_in_for("xdg-settings")
    (user.folder / "bin/xdg-settings").write_text("#!/bin/sh\necho firefox_firefox.desktop\n")
    (user.home / "snap/firefox/common").mkdir(parents=True)
    assert user.run("report", ml.prefix).stdout == f"{user.home}/snap/firefox/common/cudacanary-report.html\n"


def test_markdown_has_the_cause_and_neither_the_user_nor_the_home_folder(user, broken):
    user.variables["LOGNAME"] = "onerror"
    done = user.run("report", broken.prefix, "--markdown")
    assert done.returncode == 1
    assert done.stdout.startswith(r"## \<img src=x USER=alert(1)\>\&amp;\`x\`\|\[a\](b): broken")
    assert "| cuDNN (**at fault**) | 9.24.0.1 | 9.13.0 |" in done.stdout
    assert (str(user.home) in done.stdout, "onerror" in done.stdout) == (False, False)
