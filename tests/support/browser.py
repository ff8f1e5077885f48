"""Real Chromium, and the live page as a user works it."""

import contextlib
import os
import re
import shutil
import subprocess

from selenium import webdriver
from selenium.common.exceptions import WebDriverException
from selenium.webdriver.common.by import By

from support.tools import CUDACANARY, require, wait_for

HOSTILE = "<img src=x onerror=alert(1)>&amp;`x`|[a](b)"


def start_browser():
    require("chromium", "chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking", "disable-sync"]
    flags += ["disable-component-update", "window-size=1100,900"]
    flags.append("host-resolver-rules=MAP rebound.test 127.0.0.1,MAP * ~NOTFOUND,EXCLUDE 127.0.0.1,EXCLUDE localhost")
    for flag in flags + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def address_in(entrance):
    """The address to which the file that a browser is given leads."""
    return re.search('href="([^"]+)"', entrance.read_text())[1]


class Page:
    def __init__(self, browser, user):
        self.browser, self._user, self._servers = browser, user, []
        browser.get("about:blank")
        browser.get_log("browser")

    def serve(self, *words):
        """Starts `open --no-browser`, and returns its address."""
        argv = [*CUDACANARY, "open", "--no-browser", *map(str, words)]
        with open(self._user.folder / "page.err", "a") as errors:
            self.server = subprocess.Popen(
                argv, env=self._user.variables, stdout=subprocess.PIPE, stderr=errors, text=True
            )
        self._servers.append(self.server)
        return self.server.stdout.readline().strip()

    def open(self, *words):
        self.browser.get(self.serve(*words))
        wait_for(lambda: self.text("nav"), 90)

    def text(self, selector="body"):
        script = "return [...document.querySelectorAll(arguments[0])].map(each => each.innerText).join(' ')"
        return " ".join(self.browser.execute_script(script, selector).split())

    def shows(self, words, selector="body", seconds=90):
        try:
            wait_for(lambda: words in self.text(selector), seconds)
        except AssertionError:
            raise AssertionError(f"no {words!r} in {selector} of: {self.text()}") from None

    def click(self, label, within="body"):
        """Clicks the first button, link or fold with these words, as soon as that is possible."""

        def attempt():
            with contextlib.suppress(WebDriverException):  # the page has just changed
                for each in self.browser.find_elements(By.CSS_SELECTOR, f"{within} :is(button:enabled, a, summary)"):
                    if each.text == label and not self.browser.execute_script("return document.body.ariaBusy"):
                        each.click()
                        return True
            return False

        try:
            wait_for(attempt, 90)
        except AssertionError:
            raise AssertionError(f"no {label!r} to click in: {self.text()}") from None

    def field(self, name):
        return wait_for(lambda: self.browser.find_elements(By.NAME, name))[0]

    def fill(self, name, text):
        self.browser.execute_script("arguments[0].value = arguments[1]", self.field(name), str(text))

    def agree(self):
        self.click("Yes, go ahead")

    def close(self):
        refusals = [each for each in self.browser.get_log("browser") if each["source"] in ("javascript", "security")]
        self.browser.get("about:blank")
        for server in self._servers:
            server.terminate()
            server.communicate()
        for job in self._user.state.glob("jobs/*/"):
            (job / "cancel").touch()
        errors = self._user.folder / "page.err"
        assert "Traceback" not in (text := errors.read_text() if errors.exists() else ""), text
        assert refusals == []
