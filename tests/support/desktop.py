"""A desktop of the test's own: Xvfb, a session bus, dunst and xfce4-panel."""

import collections
import contextlib
import glob
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from jeepney import DBusAddress, Properties, new_method_call
from jeepney.io.blocking import open_dbus_connection
from PIL import ImageGrab

from support.tools import must, require, run, wait_for

_BUS = """<busconfig><type>session</type><listen>unix:path={}/bus</listen><auth>EXTERNAL</auth>
<policy context="default"><allow send_destination="*" eavesdrop="true"/><allow eavesdrop="true"/><allow own="*"/>
</policy></busconfig>"""
_DUNST = """[global]
markup = full
origin = top-right
offset = 10x42
width = 440
font = DejaVu Sans 10
history_length = 0
max_icon_size = 48
dmenu = /usr/bin/grep -e Undo -e Allow
mouse_left_click = do_action, close_current
"""
_PANEL = """<channel name="xfce4-panel" version="1.0"><property name="configver" type="int" value="2"/>
<property name="panels" type="array"><value type="int" value="1"/><property name="panel-1" type="empty">
<property name="position" type="string" value="p=6;x=0;y=0"/>
<property name="position-locked" type="bool" value="true"/>
<property name="size" type="uint" value="32"/><property name="length" type="uint" value="100"/>
<property name="plugin-ids" type="array"><value type="int" value="1"/></property></property></property>
<property name="plugins" type="empty"><property name="plugin-1" type="string" value="systray">
<property name="square-icons" type="bool" value="true"/></property></property></channel>"""
_DUNST_CONTROL = DBusAddress("/org/freedesktop/Notifications", "org.freedesktop.Notifications", "org.dunstproject.cmd0")
_WATCHER = "org.kde.StatusNotifierWatcher"


class Processes:
    """Programs that a test starts, each in a process group of its own."""

    def __init__(self):
        self._running = {}

    def spawn(self, name, argv, **options):
        quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self._running[name] = subprocess.Popen(argv, start_new_session=True, **{**quiet, **options})
        return self._running[name]

    def stop(self, name):
        process = self._running.pop(name)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
        process.communicate(timeout=20)

    def signal(self, name, number):
        self._running[name].send_signal(number)

    def start_display(self, size):
        require("Xvfb")
        argv = ["Xvfb", "-displayfd", "1", "-screen", "0", f"{size}x24", "-nolisten", "tcp", "-noreset"]
        return ":" + self.spawn("display", argv, stdout=subprocess.PIPE).stdout.readline().decode().strip()

    def close(self):
        for name in reversed(list(self._running)):
            self.stop(name)


class Desktop(Processes):
    def __init__(self):
        super().__init__()
        require("dbus-daemon", "dbus-send", "dunst", "dunstctl", "xfce4-panel", "xdotool")
        # A socket's path has to be short.
        self.folder = Path(tempfile.mkdtemp(prefix="desk"))
        panel = self.folder / "xfce4/xfconf/xfce-perchannel-xml/xfce4-panel.xml"
        panel.parent.mkdir(parents=True)
        panel.write_text(_PANEL)
        (self.folder / "bus.conf").write_text(_BUS.format(self.folder))
        (self.folder / "dunstrc").write_text(_DUNST)
        self.variables = {
            "DISPLAY": self.start_display("900x500"),
            "DBUS_SESSION_BUS_ADDRESS": f"unix:path={self.folder}/bus",
            "DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={self.folder}/none",
        }
        self._own = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "NO_AT_BRIDGE": "1", "GIO_USE_VFS": "local"}
        self._own |= dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR"), str(self.folder)) | self.variables

    def start(self, *names):
        xfconfd = glob.glob("/usr/lib*/**/xfce4/xfconf/xfconfd") + glob.glob("/usr/lib*/xfce4/xfconf/xfconfd")
        parts = {
            "bus": (["dbus-daemon", "--nofork", f"--config-file={self.folder}/bus.conf"], "org.freedesktop.DBus"),
            "dunst": (["dunst", "-config", f"{self.folder}/dunstrc"], "org.freedesktop.Notifications"),
            "xfconfd": (xfconfd[:1], "org.xfce.Xfconf"),
            "panel": (["xfce4-panel", "--disable-wm-check", "--sm-client-disable"], _WATCHER),
        }
        for name in names:
            if name == "trayer":
                require(name)
                self.spawn(name, ["trayer", "--edge", "top", "--align", "left", "--height", "32"], env=self._own)
                continue
            argv, service = parts[name]
            self.spawn(name, argv, env=self._own)
            wait_for(lambda service=service: self._is_owned(service))

    def close(self):
        super().close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _is_owned(self, service):
        call = ["--dest=org.freedesktop.DBus", "/", "org.freedesktop.DBus.GetNameOwner", f"string:{service}"]
        return run(["dbus-send", "--session", "--print-reply", *call], env=self._own).returncode == 0

    def ask(self, *argv):
        return must(argv, env=self._own)

    def alerts(self):
        """Every one so far, oldest first, as "title | body". Closes those on the screen."""
        # These are dunstctl's calls. Tests ask ten times a second, and it starts several programs for each.
        with open_dbus_connection(self.variables["DBUS_SESSION_BUS_ADDRESS"]) as bus:
            bus.send_and_get_reply(new_method_call(_DUNST_CONTROL, "NotificationCloseAll"), timeout=20)
            (shown,) = bus.send_and_get_reply(
                new_method_call(_DUNST_CONTROL, "NotificationListHistory"), timeout=20
            ).body
        shown.sort(key=lambda alert: alert["timestamp"][1])
        return [f"{alert['summary'][1]} | {alert['body'][1]}" for alert in shown]

    def wait_for_alert(self, number, seconds=30):
        return wait_for(lambda: self.alerts()[number - 1 :], seconds)[0]

    def screenshot(self, box=None):
        return ImageGrab.grab(box, xdisplay=self.variables["DISPLAY"]).convert("RGB")

    def icon_colour(self):
        """The commonest strong colour where the first tray icon goes, or None."""
        counts = collections.Counter()
        for count, (red, green, blue) in self.screenshot((0, 0, 32, 32)).getcolors(1024):
            if max(red, green, blue) - min(red, green, blue) > 100:
                counts["green" if green > red else "red" if green < 100 else "amber"] += count
        return next((colour for colour, count in counts.most_common(1) if count > 25), None)

    def open_menu(self):
        self.click(16, 16, button=3)

    def click(self, x, y, button=1):
        self.ask("xdotool", "mousemove", x, y, "sleep", "0.2", "click", button)

    def click_alert(self):
        wait_for(lambda: self.ask("dunstctl", "count", "displayed").strip() != "0")
        self.click(700, 70)

    def choose_in_alert(self):
        """dunst has no buttons. It offers an alert's actions through a menu program, which here is grep."""
        wait_for(lambda: self.ask("dunstctl", "count", "displayed").strip() != "0")
        self.ask("dunstctl", "context")

    def click_menu_item(self, *labels):
        """With the mouse. Each label is in the submenu of the one before it."""
        menu = self.menu()
        self.open_menu()
        for depth, label in enumerate(labels):
            shape = wait_for(lambda depth=depth: self.menu_windows()[depth:])[0]
            time.sleep(0.6)  # GTK takes a click right after a menu opens for part of the one that opened it
            row = shape["HEIGHT"] / len(menu)
            self.click(shape["X"] + 60, int(shape["Y"] + row * (list(menu).index(label) + 0.5)))
            menu = menu[label]
        wait_for(lambda: not self.menu_windows())

    def menu_windows(self):
        found = run(["xdotool", "search", "--onlyvisible", "--name", "wrapper"], env=self._own).stdout.split()
        shapes = [run(["xdotool", "getwindowgeometry", "--shell", window], env=self._own).stdout for window in found]
        shapes = [{key: int(value) for key, value in (line.split("=") for line in shape.split())} for shape in shapes]
        return sorted((shape for shape in shapes if shape.get("HEIGHT", 0) > 60), key=lambda shape: shape["X"])

    def tray_call(self, make_message):
        with open_dbus_connection(self.variables["DBUS_SESSION_BUS_ADDRESS"]) as bus:
            watcher = Properties(DBusAddress("/StatusNotifierWatcher", _WATCHER, _WATCHER))
            ((_, items),) = bus.send_and_get_reply(watcher.get("RegisteredStatusNotifierItems"), timeout=5).body
            return items and bus.send_and_get_reply(make_message(items[-1].partition("/")[0]), timeout=5).body

    def tooltip(self):
        def message(name):
            return Properties(DBusAddress("/StatusNotifierItem", name, "org.kde.StatusNotifierItem")).get("ToolTip")

        return (reply := self.tray_call(message)) and reply[0][1][3]

    def _menu_layout(self):
        def message(name):
            return new_method_call(
                DBusAddress("/MenuBar", name, "com.canonical.dbusmenu"), "GetLayout", "iias", (0, -1, [])
            )

        return wait_for(lambda: self.tray_call(message))[1]

    def menu(self):
        """Label to submenu, as the panel sees it."""

        def tree(node):
            return {child[1]["label"][1]: tree(child) for _, child in node[2] if "label" in child[1]}

        return tree(self._menu_layout())

    def is_ticked(self, label):
        items = (child[1] for _, child in self._menu_layout()[2])
        return next(item["toggle-state"][1] == 1 for item in items if item.get("label") == ("s", label))
