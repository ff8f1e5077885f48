"""Toasts: their XML by Microsoft's schema, their life on a stand-in for WinRT, and their keys and links under Wine."""

import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

from cudacanary.desktop import windows
from cudacanary.desktop.notifications import NotDelivered
from cudacanary.desktop.windows import activation, notification_center, registration, toasts
from cudacanary.desktop.windows.toasts import toast_xml
from cudacanary.messages import verbatim
from cudacanary.model.report import Status
from cudacanary.presentation.notices import Notice, sample
from cudacanary.system import registry
from support.browser import address_in
from support.tools import CACHE, wait_for
from support.wine import AGENT_PYTHON, fresh_machine

# Each element's children and attributes, from "Toast content schema" and the pages on the XML elements.
SCHEMA = {
    "toast": ({"visual", "actions", "audio", "header"}, {"launch", "duration", "activationType", "scenario"}),
    "visual": ({"binding"}, {"lang", "baseUri", "addImageQuery"}),
    "binding": ({"text", "image", "group", "progress"}, {"template", "lang", "baseUri", "addImageQuery"}),
    "text": (set(), {"lang", "placement", "hint-maxLines"}),
    "image": (set(), {"src", "alt", "placement", "hint-crop"}),
    "actions": ({"input", "action"}, set()),
    "action": (set(), {"content", "arguments", "activationType", "placement", "imageUri"}),
}
DISMISS = {"content": "", "activationType": "system", "arguments": "dismiss"}


def broken(*environments, lines=("the cause", "Changed: torch"), name=None):
    details, subject = tuple(map(verbatim, lines)), verbatim(name or "+".join(environments))
    undo = ("--to", "3") if len(environments) == 1 else ()
    return Notice(verbatim("broken"), details, Status.BROKEN, subject, environments, ("fix", environments[0]), undo)


def repaired(name):
    return Notice(verbatim("repaired"), (verbatim("fine"),), Status.OK, verbatim(name), (name,), is_recovery=True)


def valid(xml):
    assert len(xml.encode("utf-16-le")) < 5000
    toast = ElementTree.fromstring(xml)
    for element in toast.iter():
        children, attributes = SCHEMA[element.tag]
        assert {child.tag for child in element} <= children
        assert set(element.attrib) <= attributes
    (binding,) = toast.findall("visual/binding")
    assert binding.get("template") == "ToastGeneric"
    assert [child.tag for child in binding] in [["text"] * count + ["image"] for count in (1, 2, 3)]
    assert Path(binding[-1].get("src").removeprefix("file:///")).is_file()
    own = (each for each in (toast, *toast.iter("action")) if each.attrib != DISMISS)
    assert all(each.get("activationType") == "protocol" for each in own)
    assert toast.get("launch").startswith("cudacanary:")
    assert toast.get("scenario") is None or links(toast)
    return toast


def texts(toast):
    return [text.text for text in toast.iter("text")]


def links(toast):
    return {
        action.get("content"): action.get("arguments") for action in toast.iter("action") if action.attrib != DISMISS
    }


class Center:
    """The stand-in's Notification Center."""

    def __init__(self, folder):
        folder.mkdir()
        self.folder = folder
        shutil.copy(Path(__file__).parents[1] / "support/standin_winrt.py", folder / "winrt.py")

    def toasts(self):
        file = self.folder / "center.json"
        return [ElementTree.fromstring(toast["xml"]) for toast in json.loads(file.read_text())]

    def titles(self):
        return [texts(toast)[0] for toast in self.toasts()]


@pytest.fixture
def keys(monkeypatch):
    keys = {}

    def values(hive, key):
        return {name.upper(): value for (place, name), value in keys.items() if place == key and value}

    monkeypatch.setattr(registry, "store", lambda key, name, value: keys.update({(key, name): value}))
    monkeypatch.setattr(registry, "values", values)
    return keys


@pytest.fixture
def center(tmp_path, monkeypatch, keys):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "standin"))
    monkeypatch.setenv("CUDACANARY_HOME", str(tmp_path / "home"))
    return Center(tmp_path / "standin")


@pytest.fixture
def balloons(monkeypatch):
    titles = []
    monkeypatch.setattr(windows, "notify_through_plyer", lambda title, body: titles.append(title))
    return titles


def notify(notice):
    """On a new desktop each time, as after a restart."""
    windows.WindowsDesktop().notify(notice, print, print if notice.undo else None)


def test_a_breakage_stays_on_screen_with_its_buttons():
    notice = broken("ml", lines=("the cause", "Changed: torch", "Also: more"))
    toast = valid(toast_xml(notice, "cudacanary:a", "cudacanary:b"))
    assert texts(toast) == ["ml: broken", "the cause", "Changed: torch\nAlso: more"]
    assert links(toast) == {"Show the fix": "cudacanary:a", "Undo this upgrade…": "cudacanary:b"}
    assert (toast.get("launch"), toast.get("scenario")) == ("cudacanary:a", "reminder")
    assert (toast.get("duration"), toast.find("actions")[-1].attrib) == ("long", DISMISS)
    assert valid(toast_xml(repaired("ml"), "cudacanary:a", None)).get("scenario") is None
    assert not links(valid(toast_xml(sample(), None, None)))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ('numpy<2 & "小明" </text><audio/>]]>', 'numpy<2 & "小明" </text><audio/>]]>'),
        ("a\x00\n\udcff\uffff", r"a\x00\n\udcff\uffff"),
        ("{name}", "\u200b{name}"),
        ("ms-resource:x", "\u200bms-resource:x"),
        ("&" * 9000, "&" * 252 + "..."),
    ],
    ids=["markup", "not in XML", "binding", "resource", "long"],
)
def test_outside_text_stays_text(text, shown):
    title, cause = texts(valid(toast_xml(broken("ml", lines=[text], name=text), "cudacanary:a", "cudacanary:b")))
    assert (cause, title[:5], title[-8:]) == (shown, shown[:5], ": broken")


def test_an_alert_goes_once_all_its_environments_have_recovered(center, balloons):
    for notice in (broken("a", "b"), broken("c"), repaired("a")):
        notify(notice)
    assert center.titles() == ["a+b: broken", "c: broken", "a: repaired"]
    notify(repaired("b"))
    assert center.titles() == ["c: broken", "a: repaired", "b: repaired"]
    assert (len(registration.stored_toasts()), balloons) == (3, [])


def test_the_oldest_toast_gives_way_even_if_it_was_dismissed(center, balloons, monkeypatch):
    monkeypatch.setattr(toasts, "_TOASTS_KEPT", 2)
    registration.store_toast("0" * 16, registration.StoredToast(0, None, "dismissed", (), ()))
    for name in "abc":
        notify(broken(name))
    assert center.titles() == ["b: broken", "c: broken"]
    assert ([toast.environment for toast in registration.stored_toasts().values()], balloons) == (["b", "c"], [])


@pytest.mark.parametrize("fault", ["failed", "crash", "hang", "registry", "store python"])
def test_any_failure_gives_a_balloon(center, balloons, monkeypatch, tmp_path, fault):
    monkeypatch.chdir(tmp_path)  # for the core file
    if fault == "registry":
        monkeypatch.setattr(registry, "store", lambda *_: open(tmp_path / "missing"))  # noqa: SIM115
    elif fault == "store python":
        monkeypatch.setattr(sys, "base_prefix", r"C:\Program Files\WindowsApps\Python")
    else:
        monkeypatch.setenv("STANDIN_TOASTS", fault)
    if fault == "hang":
        monkeypatch.setattr(notification_center, "_CHILD_LIMIT_S", 1)
    notify(broken("ml"))
    assert balloons == ["ml: broken"]
    assert len(registration.stored_toasts()) == (fault == "hang")


def test_notifications_that_are_turned_off_are_not_got_round(center, balloons, monkeypatch):
    for setting, words in (("2", "^notifications are turned off"), ("1", "from cudacanary"), ("3", "administrator")):
        monkeypatch.setenv("STANDIN_TOASTS", setting)
        with pytest.raises(NotDelivered, match=words):
            notify(broken("ml"))
    assert (balloons, registration.stored_toasts()) == ([], {})


def test_a_link_does_only_what_its_toast_offered(center, monkeypatch):
    started = []
    monkeypatch.setattr(activation, "run_without_window", started.append)
    notify(broken("ml"))
    notify(broken("a", "b"))
    (report, undo), (both,) = (links(toast).values() for toast in center.toasts())
    for arguments in (
        [],
        ["cudacanary:"],
        ["cudacanary:undo/" + "0" * 16],
        ["cudacanary:undo/ml"],
        [undo, "--yes"],
        [undo + "\n"],
        [undo.replace("undo", "fix")],
        [both.replace("report", "undo")],
    ):
        activation.follow_link(arguments)
    assert started == []
    for link in (report, undo, both):
        activation.follow_link([link])
    assert started == [
        ("open", "--browser", "ml"),
        ("open", "--browser", "--start=undo", "--start=ml", "--start=--to", "--start=3", "ml"),
        ("open", "--browser"),
    ]

    monkeypatch.setattr(activation, "run_without_window", lambda _: "no browser")
    activation.follow_link([report])
    assert texts(center.toasts()[-1]) == ["cudacanary open failed", "no browser"]


@pytest.fixture
def wine():
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder, contextlib.closing(fresh_machine(Path(folder))) as wine:
        yield wine


CLASS_NOT_REGISTERED = 0x80040154 - (1 << 32)
REAL_LIBRARY = """import logging
from cudacanary.desktop.windows.toasts import show_toast
from cudacanary.presentation.notices import sample
logging.basicConfig(level="INFO")
print(show_toast(sample(), clickable=False, has_button=False))"""
UNDOABLE = r"""from cudacanary.desktop.windows import WindowsDesktop
from cudacanary.presentation.notices import sample
from msgspec.structs import replace
WindowsDesktop().notify(replace(sample(), environments=(r"C:\tf",), undo=("--to", "3")), print, print)"""


def test_under_wine_windows_follows_the_links_after_the_agent_has_stopped(wine):
    def click(link):
        """Without the agent's variables. Not through a pipe, which the page's server would keep open."""
        variables = wine.variables | {"CUDACANARY_HOME": "", "BROWSER": r"C:\browser.bat"}
        wine.spawn(link.partition("/")[0][11:], ["wine", "start", link], env=variables, cwd=wine.drive)

    # The real library loads, and gets as far as asking Wine for a class that it lacks.
    done = wine.run(AGENT_PYTHON, "-c", REAL_LIBRARY)
    assert (done.stdout.strip(), f"WinError {CLASS_NOT_REGISTERED}" in done.stderr) == ("False", True), done.stderr

    center = Center(wine.drive / "standin")
    wine.variables["PYTHONPATH"] = r"C:\standin"
    (wine.drive / "browser.bat").write_text("@echo %1> C:\\opened.txt\r\n")
    wine.start_agent(wine.drive / "tf", "--no-tray")
    wine.wait_for_status("broken")
    wait_for(wine.alerts)
    wine.cudacanary("stop")
    (toast,) = center.toasts()
    assert texts(toast)[1].startswith("tensorflow-gpu 1.2.1 needs CUDA 8.0 and cuDNN 5")
    assert "no toast" not in (wine.drive / "state/agent.log").read_text()
    app = wine.must("reg", "query", r"HKCU\Software\Classes\AppUserModelId\cudacanary")
    assert all(word in app for word in ("DisplayName", "checking.png", "CustomActivator"))

    # Windows merges the user's classes into the machine's. Wine reads only the latter.
    wine.must("reg", "copy", *(rf"{hive}\Software\Classes\cudacanary" for hive in ("HKCU", "HKLM")), "/s", "/f")
    click(links(toast)["Show the fix"])
    opened = wine.drive / "opened.txt"
    wait_for(lambda: opened.exists() and "C:/state/open-" in opened.read_text(), 60)
    assert "/environment?id=C%3A%5Ctf" in address_in(next(wine.drive.glob("state/open-*.html")))

    wine.must(AGENT_PYTHON, "-c", UNDOABLE)
    click(links(center.toasts()[-1])["Undo this upgrade…"])
    record = wait_for(lambda: next(wine.drive.glob("state/jobs/*/job.json"), None), 60)
    assert '"command": "undo"' in record.read_text()

    wine.must(AGENT_PYTHON, "-c", f"import {registration.__name__} as it; it.forget_toasts()")
    assert center.toasts() == []
    for key in (r"AppUserModelId\cudacanary", "cudacanary"):
        assert wine.run("reg", "query", rf"HKCU\Software\Classes\{key}").returncode == 1
